# A stream is consumed only by a role that has DELETE on it, and only by a
# writing statement that names it.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);

my $node = start_node('intent', q{search_path = 'public, dynamic_tables'});

sub error_of
{
	my ($statements) = @_;

	return ($node->psql('postgres', $statements))[2];
}

# Run statements while a change is pending, and tell whether they failed, kept it or consumed it.
sub outcome
{
	my ($statements) = @_;
	my ($status, $output, $error) =
	  $node->psql('postgres', "INSERT INTO orders DEFAULT VALUES;\n$statements;\nRESET ROLE; SELECT 'left ' || count(*) FROM changes");

	return $error if $status != 0;
	return $output =~ /left 0\z/ ? 'consumed' : 'kept';
}

sql(
	$node, q{
	CREATE TABLE orders (id serial PRIMARY KEY);
	CREATE TABLE sink (id bigint);
	SELECT create_stream('changes', 'orders'), create_stream('others', 'orders');
	CREATE VIEW over_changes AS SELECT id FROM changes;
	CREATE FUNCTION peek() RETURNS SETOF int LANGUAGE sql STABLE AS 'SELECT id FROM changes';
	CREATE FUNCTION peek_atomic() RETURNS SETOF int LANGUAGE sql STABLE BEGIN ATOMIC SELECT id FROM over_changes; END;
	CREATE FUNCTION peek_volatile() RETURNS SETOF int LANGUAGE sql AS 'SELECT id FROM changes';
	CREATE VIEW over_peek AS SELECT * FROM peek();
	CREATE ROLE analyst IN ROLE pg_read_all_data;
	CREATE ROLE writer IN ROLE pg_read_all_data, pg_write_all_data;
	GRANT INSERT ON sink TO analyst;
	GRANT DELETE ON over_changes TO analyst});

for my $statement (
	'CREATE TEMP TABLE sample AS SELECT * FROM changes LIMIT 1',
	'INSERT INTO sink SELECT id FROM changes WHERE false',
	'INSERT INTO sink SELECT id FROM over_changes',
	'PREPARE p AS TABLE changes; CREATE TEMP TABLE sample AS EXECUTE p')
{
	like(outcome("SET ROLE analyst; $statement"), qr/denied to consume stream "changes".*GRANT DELETE ON public.changes TO analyst/s,
		"a reader may not run $statement");
}
is(sql($node, 'SET ROLE analyst; SELECT count(*) FROM changes'), 4, 'and still reads every change');
is(outcome('SET ROLE analyst; INSERT INTO sink SELECT * FROM peek()'), 'kept', 'it may copy what a function reads');
is(outcome('SET ROLE writer; INSERT INTO sink SELECT id FROM changes'), 'consumed', 'pg_write_all_data consumes');
sql($node, q{SELECT dynamic_tables.execute('GRANT SELECT ON STREAM changes TO ROLE analyst')});
is(outcome('SET ROLE analyst; INSERT INTO sink SELECT id FROM over_changes'), 'consumed', "so does a role with Snowflake's SELECT ON STREAM");
sql($node, q{SELECT dynamic_tables.execute('REVOKE SELECT ON STREAM changes FROM ROLE analyst')});
like(outcome('SET ROLE analyst; INSERT INTO sink SELECT id FROM changes'), qr/denied to consume/, 'until that is revoked');

like(error_of($_), qr/cannot change stream "changes".*To discard its changes/s, "$_ is refused")
  for ('DELETE FROM changes', 'UPDATE changes SET id = 1', 'WITH d AS (DELETE FROM changes RETURNING id) TABLE d');
is(outcome(error_of('DELETE FROM changes') =~ /HINT:.* run (.*)[.]/), 'consumed', 'and the hint discards the changes');

like(sql($node, 'EXPLAIN INSERT INTO sink SELECT * FROM peek()'), qr/_stream_rows/, 'the planner inlines the stable function');
for my $form (
	'INSERT INTO sink %s',
	'WITH w AS (INSERT INTO sink VALUES (1)) %s',
	'CREATE TEMP TABLE t AS %s',
	'EXPLAIN ANALYZE CREATE TEMP TABLE t AS %s',
	'PREPARE p AS %s; EXECUTE p; CREATE TEMP TABLE t AS EXECUTE p',
	'PREPARE p AS %s; EXPLAIN ANALYZE CREATE TEMP TABLE t AS EXECUTE p')
{
	my $run = sub { outcome(sprintf $form, "SELECT 1 FROM $_[0]") };

	is($run->('peek() AS a, peek_atomic() AS b, peek_volatile() AS c, over_peek, others'), 'kept', "$form: functions only read");
	is($run->('peek() AS a, over_changes WHERE false'), 'consumed', "$form: a named stream is consumed");
}

$node->stop;
done_testing();
