# A dump of the PostgreSQL whose programs are in the directory UPGRADE_FROM, or
# else of this one, restored into this one with other settings.

use strict;
use warnings;

use Test::More;

use Dumps qw(:all);
use DynamicTables qw(:all);
use PostgreSQL::Test::Utils;

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
my $new = configured_node('new');
my ($old, $rows);

sub with_old_programs
{
	my ($function) = @_;
	local $ENV{PATH} = join ':', $ENV{UPGRADE_FROM} // (), $ENV{PATH};
	local $ENV{INITDB_SHIM} = $ENV{UPGRADE_FROM} // $ENV{INITDB_SHIM};

	return $function->();
}

with_old_programs(sub { $old = start_node('old') });
create_streams($old);

# A view that is deployed again leaves its stream with saved rows.
sql($old, q{CREATE OR REPLACE VIEW placed AS SELECT o.id, name, state, amount FROM orders AS o JOIN customers AS c ON c.id = customer WHERE o.id <> 3;
			ALTER TABLE notes ALTER number TYPE bigint});
write_tables($old, 2);
sql($old, q{SELECT dynamic_tables.refresh('totals'); CREATE TABLE taken AS TABLE history});
write_tables($old, 3);
sql($old, q{SELECT dynamic_tables.refresh('totals')});
$rows = stream_rows($old);

# The new version parses these expressions from the text of the dump.
sql(
	$old, q{
	CREATE DATABASE expressions;
	\connect expressions
	CREATE EXTENSION dynamic_tables;
	CREATE TABLE l (id int PRIMARY KEY, x int, word varchar(9), at timestamptz, doc jsonb);
	CREATE TABLE r (id bigint PRIMARY KEY, x int);
	CREATE FUNCTION plus(n int, step int = 1) RETURNS int IMMUTABLE BEGIN ATOMIC SELECT n + step; END;
	CREATE VIEW inner_view AS SELECT * FROM l WHERE at > '2020-01-01' AND at + interval '1 day' < 'infinity';
	CREATE VIEW v AS
		SELECT id, plus(l.x), trim(word) || substring(word FROM 2), extract('Year' FROM at AT TIME ZONE 'UTC'),
			   CASE l.x WHEN 1 THEN -1.5 END, nullif(greatest(l.x, r.x), 0), doc['a'] @> '{"b": 1}' AS has, u
		FROM inner_view AS l LEFT JOIN r USING (id), unnest('{1,2}'::int[]) AS u
		WHERE l.x NOT BETWEEN 1 AND 5 AND (word IN ('a', 'B') OR l.x IN (r.x, 2, 3) OR word NOT LIKE 'c%' OR (l.x, r.x) <> (1, 2))
		UNION ALL SELECT id, x, 'r', NULL, 0, 0, true, 0 FROM (TABLE r) AS s WHERE x IS NOT NULL;
	SELECT dynamic_tables.create_stream('s', 'v');
	INSERT INTO r VALUES (1, 1)});
my ($expressions) = run_command([ 'pg_dump', $old->connstr('expressions') ]);
is(run_program('pg_dump', '--file', $dump, $old->connstr('postgres')), '', "the new version's pg_dump reads the old server");
with_old_programs(sub { $old->stop });

# Some builds give every column an option that others refuse.
append_to_file("$dump.sql", slurp_file($dump) =~ s/^ALTER .* SET [(]pg_attver.*//mgr);

$new->start;
sql($new, q{CREATE DATABASE moved; ALTER DATABASE moved SET TimeZone = 'Asia/Kathmandu'; ALTER DATABASE moved SET DateStyle = 'German'});
is(run_program(qw(psql -Xq --file), "$dump.sql", $new->connstr('moved')), '', 'the dump restores');
is(unexplained($new, 'moved'), '', 'the streams lead to their sources');
sql($new, 'ALTER DATABASE moved RESET ALL');
is(stream_rows($new, 'moved'), $rows, 'with the same rows, IDs and sequence numbers');
write_tables($new, 4, 'moved');
consume_streams($new, 'moved');
write_tables($new, 5, 'moved');
is(unexplained($new, 'moved'), '', 'and go on');

sql($new, "CREATE DATABASE expressions;\n\\connect expressions\n" . $expressions =~ s/^ALTER .* SET [(]pg_attver.*//mgr);
is(sql($new, 'SELECT id FROM s', 'expressions'), 1, 'so does one whose view has many kinds of expression');

$new->stop;
done_testing();
