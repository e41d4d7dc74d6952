# What a stream keeps besides its rows: which equal rows were updated, and the
# restored changes that an append-only stream does not show.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use PostgreSQL::Test::Utils;

my $node = start_node('remainders');
my $updates = q{
	SELECT count(*), count(DISTINCT metadata$row_id), string_agg(DISTINCT n::text, ' ' ORDER BY n::text) FROM pairs WHERE metadata$isupdate};

sql(
	$node, q{
	CREATE TABLE twins (n int);
	INSERT INTO twins VALUES (1), (1), (1);
	SELECT dynamic_tables.create_stream('pairs', 'twins'), dynamic_tables.create_stream('history', 'twins', every_change => true);
	UPDATE twins SET n = 2;
	UPDATE twins SET n = 3});
is(sql($node, $updates), '6|1|1 3', 'equal rows without a key stay paired through a second update');
is(sql($node, 'SELECT count(*), count(DISTINCT metadata$row_id) FROM history'), '12|1', 'and keep their ID in every change');
is(sql($node, "ALTER TABLE twins ALTER n TYPE bigint; UPDATE twins SET n = 4; $updates"), '6|1|1 4', 'also once they are saved and converted');
is(sql($node, "DELETE FROM twins WHERE ctid = (SELECT min(ctid) FROM twins); UPDATE twins SET n = 5; $updates"),
	'4|1|1 5', 'and when one of them is deleted');

sql(
	$node, q{
	CREATE TABLE t (id int, part int) PARTITION BY LIST (part);
	CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
	CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2);
	SELECT dynamic_tables.create_stream('early', 't', append_only => true);
	INSERT INTO t VALUES (1, 1), (2, 1), (3, 1);
	SELECT dynamic_tables.create_stream('late', 't', append_only => true),
		dynamic_tables.create_stream('initial', 't', append_only => true, show_initial_rows => true);
	UPDATE t SET id = -1 WHERE id = 1;
	UPDATE t SET part = 2 WHERE id = 2;
	DELETE FROM t WHERE id = 3;
	CREATE DATABASE restored});

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
system_or_bail('pg_dump', '--file', $dump, $node->connstr('postgres'));
system_or_bail(qw(psql -Xq -v ON_ERROR_STOP=1 --file), $dump, $node->connstr('restored'));

sub state_of
{
	my ($stream) = @_;

	return sql($node, "SELECT dynamic_tables.stream_has_data('$stream'); SELECT string_agg(id::text, ' ' ORDER BY id) FROM $stream", 'restored');
}

is(state_of('early'), "t\n1 2 3", 'a restored append-only stream has its inserts');
is(state_of('late'), "f\n", 'one with only other changes has no data');
is(state_of('initial'), "t\n1 2 3", 'initial rows are those from before such changes');
sql($node, 'CREATE TABLE taken AS TABLE initial', 'restored');
is(state_of('initial'), "f\n", 'and nothing follows them');

$node->stop;
done_testing();
