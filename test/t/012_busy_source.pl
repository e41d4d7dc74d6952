# Creating a dynamic table on a large, busy table loses no write and does not
# hold the writers up.  A gate stops the first load halfway.
#
# Tags: slow

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Workload qw(:all);

my $node = start_node('busy');
create_gate($node);
sql(
	$node, q{
	CREATE TABLE items AS SELECT i AS id, 0 AS version FROM generate_series(1, 1000000) AS i;
	ALTER TABLE items ADD PRIMARY KEY (id);
	CREATE SEQUENCE new_ids START 2000000;
	CREATE TABLE commits (i int)});

my $writers = start_writers(
	$node, q{
	\set id random(1, 400000)
	BEGIN;
	UPDATE items SET version = version + 1 WHERE id = :id;
	DELETE FROM items WHERE id = :id + 600000;
	INSERT INTO items VALUES (nextval('new_ids'), 0);
	INSERT INTO commits VALUES (1);
	COMMIT;
	}, qw(--client 4 --rate 500));

sub writers_progress
{
	my ($name) = @_;
	my $commits = sql($node, 'SELECT count(*) FROM commits');

	return becomes($node, "SELECT count(*) > $commits + 200 FROM commits", 't', $name);
}

sub create_under_load
{
	my ($name, $query) = @_;
	my $creator = open_session($node);
	my $keeper = close_gate($node);

	session_send(
		$creator, qq{
		CREATE MATERIALIZED VIEW $name
		WITH (dynamic_tables.target_lag = '1 second', dynamic_tables.refresh_mode = 'incremental')
		AS $query});
	await_gate($node);
	writers_progress("$name: writers commit during the load");
	open_gate($keeper);
	session_output($creator);
	close_session($creator);
	writers_progress("$name: and after it");
	return;
}

my $through_gate = 'CASE WHEN id = 500000 THEN gate(id) ELSE true END';

writers_progress('writers commit beforehand');

# The first table starts capture and tracking; the second finds both running.
create_under_load('copy', "SELECT id, version FROM items WHERE $through_gate");
sql($node, q{SELECT dynamic_tables.refresh('copy')});
my $start = sql($node, 'SELECT now()');
create_under_load('versions',
	"SELECT version, count(*), sum(id) FROM items WHERE $through_gate GROUP BY version");
is(stop_writers($writers), '', 'no writer fails');

for my $name (qw(copy versions))
{
	sql($node, "SELECT dynamic_tables.refresh('$name')");
	is_exact($node, $name, "$name has every concurrent write");
}
is( sql(
		$node, qq{
		SELECT DISTINCT refresh_action FROM dynamic_tables.refresh_history(result_limit => 10000)
		WHERE refresh_start_time >= '$start' AND refresh_action <> 'NO_DATA'
		  AND refresh_trigger <> 'CREATION'}),
	'INCREMENTAL',
	'which no rebuild made up for');

# A second long writer begins while the creation waits for the first.
my ($earlier, $later, $creator) = map { open_session($node) } 1 .. 3;
my $write = 'INSERT INTO commits VALUES (1)';
my $creator_pid = session_sql($creator, 'SELECT pg_backend_pid()');

session_sql($earlier, "BEGIN; $write");
session_send($creator, q{SELECT dynamic_tables.create_dynamic_table('tally', 'SELECT count(*) FROM commits', 'manual')});
wait_until($node, "SELECT pg_blocking_pids($creator_pid) <> '{}'");
session_sql($later, "BEGIN; $write");
session_sql($earlier, 'COMMIT');
is(session_output($creator), '', 'the creation does not wait for it');
session_sql($later, 'COMMIT');
close_session($_) for $earlier, $later, $creator;
sql($node, q{SELECT dynamic_tables.refresh('tally')});
is_exact($node, 'tally', 'and the table has all their writes');

# The scheduler has to start tracking a new partition.
sql(
	$node, q{
	CREATE TABLE parted (i int) PARTITION BY LIST (i);
	SELECT dynamic_tables.create_dynamic_table('parts', 'SELECT DISTINCT i FROM parted', '100 ms');
	SELECT dynamic_tables.suspend('parts');
	CREATE TABLE part1 PARTITION OF parted FOR VALUES IN (1)});
$writers = start_writers($node, 'BEGIN; INSERT INTO parted VALUES (1); SELECT pg_sleep(0.3 + random() / 10); COMMIT',
	qw(--client 4));
wait_until($node, 'SELECT count(*) > 0 FROM parted');
sql($node, q{SELECT dynamic_tables.resume('parts')});
becomes($node, 'TABLE parts', 1, 'the scheduler takes in a partition whose writers always overlap');
is(stop_writers($writers), '', 'and none of them fails');

my $writer = open_session($node);
sql($node, q{SELECT dynamic_tables.suspend('parts'); CREATE TABLE part2 PARTITION OF parted FOR VALUES IN (2)});
session_sql($writer, 'BEGIN; INSERT INTO parted VALUES (2)');
sql($node, q{SELECT dynamic_tables.resume('parts')});
wait_until($node, q{SELECT count(*) > 0 FROM pg_locks WHERE locktype = 'virtualxid' AND NOT granted});
is(session_sql($writer, q{SELECT state FROM dynamic_tables.refresh('parts'); COMMIT}),
	'SUCCEEDED', 'a writer that it waits for can refresh');
close_session($writer);

# The worker finds the deadlock, which leaves no history, or the scheduler cancels it first.
sql($node, 'INSERT INTO parted VALUES (2); DELETE FROM parted WHERE i = 1');
becomes($node, 'TABLE parts', 2, 'and the scheduler goes on');
is(sql($node, q{SELECT state_message FROM dynamic_tables.refresh_history('parts', error_only => true) WHERE state <> 'CANCELLED'}),
	'', 'having given way without a failure');

$node->stop;
done_testing();
