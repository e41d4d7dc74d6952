# A fingerprint follows what a query means, and not where it stood in its
# statement or in which database it is.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;

use DynamicTables qw(:all);
use Refreshes qw(start_capture);

my $node = start_node('fingerprints');

# Statements that define the same objects for any padding.
sub definitions
{
	my ($padding) = @_;

	return qq{
		CREATE OR REPLACE FUNCTION $padding doubled(n int, factor int DEFAULT 2) RETURNS int IMMUTABLE RETURN n * factor;
		CREATE OR REPLACE VIEW $padding doubles AS SELECT doubled(n) FROM numbers;
		ALTER DOMAIN small DROP CONSTRAINT IF EXISTS bound;
		ALTER DOMAIN $padding small ADD CONSTRAINT bound CHECK (VALUE < 100);};
}

sub refresh_after
{
	my ($statements) = @_;

	sql($node, "$statements; INSERT INTO numbers VALUES (1); SELECT dynamic_tables.refresh('totals')");
	return sql($node, 'SELECT refresh_action FROM dynamic_tables.refresh_history() ORDER BY refresh_start_time DESC LIMIT 1');
}

start_capture($node);
sql(
	$node, 'CREATE TABLE numbers (n int); CREATE DOMAIN small AS int;' . definitions('') . q{
	CREATE MATERIALIZED VIEW totals WITH (dynamic_tables.target_lag = 'manual', dynamic_tables.refresh_mode = incremental) AS
		SELECT doubled::small, count(*) FROM doubles GROUP BY 1});
is(refresh_after(definitions(' ' x 9)), 'INCREMENTAL', 'the same definitions at other places rebuild no dynamic table');
is(refresh_after(definitions('') =~ s/DEFAULT 2/DEFAULT 3/r), 'REINITIALIZE', 'another default does');
is(refresh_after(definitions('') =~ s/DEFAULT 2/DEFAULT 3/r =~ s/n [*]/n +/r), 'REINITIALIZE', 'and so does another body');

# Each view is changed in the text of a dump, where only the outline can tell.
my %edits = (
	join_type => [ 'SELECT l.id, r.x FROM l LEFT JOIN r ON r.id = l.x', 'LEFT JOIN', 'JOIN' ],
	join_columns => [ 'SELECT l.x, l.y, r.id FROM l JOIN r ON r.id = l.x', 'r.id = l.x', 'r.id = l.y' ],
	swapped_sides => [ 'SELECT l.x, r.x AS other FROM l JOIN r ON r.id = l.id', qr/l[.]x,\s+r[.]x AS other/, 'r.x, l.x AS other' ],
	connective => [ 'SELECT l.id FROM l JOIN r USING (id) WHERE l.x > 0 AND r.x > 0', ' AND ', ' OR ' ],
	null_test => [ 'SELECT l.id FROM l JOIN r USING (id) WHERE l.x IS NULL', 'IS NULL', 'IS NOT NULL' ],
	date_constant => [ q{SELECT l.id FROM l JOIN r USING (id) WHERE day > '2020-01-01'}, '2020', '2021' ],
	letter_case => [ q{SELECT l.id FROM l JOIN r USING (id) WHERE word = 'a'}, q{'a'}, q{'A'} ],
	other_function => [ 'SELECT plus(l.x) AS x FROM l JOIN r USING (id)', 'plus', 'minus' ]);
my %unedited = (
	spelled => q{SELECT id, word::varchar(3), -1 AS m, extract(YEAR FROM day), CASE l.x WHEN 1 THEN 1.5 END, day AT TIME ZONE 'UTC' AS z
		FROM l JOIN r USING (id) WHERE l.x BETWEEN 1 AND 5 AND (word IN ('a', 'B') OR l.x IN (y, 2, 3) OR (l.x, y) <> (1, 2))
		AND word IS DISTINCT FROM 'c' AND coalesce(y, 0) < 5000000000},
	united => q{SELECT id::bigint, 'l' AS side FROM l UNION ALL SELECT id, NULL FROM (SELECT * FROM r) AS s, unnest(ARRAY[1, 2]) AS u WHERE u > 1},
	renamed => 'SELECT l.former FROM l JOIN r USING (id)');

sql($node, 'CREATE DATABASE original; CREATE DATABASE restored');
sql(
	$node, q{
	CREATE EXTENSION dynamic_tables;
	CREATE TABLE l (gone int, id int PRIMARY KEY, x int, y int, day date, word varchar(9), former int);
	CREATE TABLE r (id int PRIMARY KEY, x int);
	CREATE FUNCTION plus(n int) RETURNS int IMMUTABLE RETURN n + 1;
	CREATE FUNCTION minus(n int) RETURNS int IMMUTABLE RETURN n - 1;}
	  . join('', map { "CREATE VIEW $_ AS @{[ $unedited{$_} // $edits{$_}[0] ]}; SELECT dynamic_tables.create_stream('of_$_', '$_');" } sort keys %edits, keys %unedited)
	  . 'INSERT INTO r VALUES (1, 1); ALTER TABLE l RENAME former TO latter',
	'original');

my ($dump) = run_command([ 'pg_dump', $node->connstr('original') ]);
for my $view (sort keys %edits)
{
	my (undef, $old, $new) = @{ $edits{$view} };

	$dump =~ s/CREATE VIEW public[.]$view AS[^;]*?\K$old/$new/ or BAIL_OUT("the dump of $view lacks $old");
}
sql($node, $dump, 'restored');
for my $view (sort keys %edits)
{
	like(($node->psql('restored', "TABLE of_$view"))[2], qr/is stale: .*redefined/, "a restored stream notices a change: $view");
}
for my $view (sort keys %unedited)
{
	is(($node->psql('restored', "TABLE of_$view"))[2], '', "and goes on where there is none: $view");
}

$node->stop;
done_testing();
