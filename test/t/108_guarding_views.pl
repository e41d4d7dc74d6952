# A dynamic table over a view shows its owner no row that the view hides: not
# to the owner's functions, and not in operator state.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(start_node sql);
use Refreshes qw(start_capture create_statement);

my $node = start_node('guarding_views');

start_capture($node);
sql(
	$node, q{
	CREATE ROLE reader;
	GRANT CREATE ON SCHEMA public TO reader;
	CREATE TABLE notes (id int PRIMARY KEY, note text);
	INSERT INTO notes VALUES (1, 'open'), (9, 'hidden');
	CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM notes WHERE abs(abs(id)) < 5;
	CREATE VIEW plain AS SELECT * FROM notes WHERE abs(abs(id)) < 5;
	GRANT SELECT ON barrier, plain TO reader;
	SET ROLE reader;
	CREATE TABLE own AS SELECT generate_series(1, 9) AS id;
	CREATE FUNCTION tell(text) RETURNS boolean IMMUTABLE COST 0.0001 LANGUAGE plpgsql
		AS $$ BEGIN RAISE WARNING 'saw %', $1; RETURN true; END $$});

my (undef, $output, $warnings) = $node->psql(
	'postgres',
	'SET ROLE reader;'
	  . create_statement('over_barrier', 'SELECT * FROM barrier JOIN own USING (id) WHERE tell(note)')
	  . create_statement('over_plain', 'SELECT * FROM plain JOIN own USING (id)') . q{
	RESET ROLE;
	INSERT INTO notes VALUES (2, 'open too'), (8, 'hidden too');
	SET ROLE reader;
	SELECT refresh_action FROM dynamic_tables.refresh('over_barrier');
	SELECT refresh_action FROM dynamic_tables.refresh('over_plain');
	SELECT format('SELECT stored::text FROM %s AS stored', oid::regclass) FROM pg_class
	WHERE relnamespace = 'dynamic_tables_state'::regnamespace AND relkind = 'm' \gexec});

like($output, qr/INCREMENTAL\nINCREMENTAL/, 'both tables are incremental above their views');
like($warnings, qr/saw open too/, "the owner's function sees the view's rows");
unlike($warnings, qr/hidden/, 'and no others');
like($output, qr/open too/, "operator state holds the view's rows");
unlike($output, qr/hidden/, 'and no others');

$node->stop;
done_testing();
