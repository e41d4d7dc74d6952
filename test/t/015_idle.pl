# An idle pipeline stays fresh without writing, and its slot holds no WAL back.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Refreshes qw(start_capture);

my $node = start_node('idle', 'autovacuum = off');
start_capture($node);
sql(
	$node, q{
	CREATE DATABASE other;
	CREATE TABLE events (kind int);
	CREATE MATERIALIZED VIEW clean WITH (dynamic_tables.target_lag = 'downstream') AS
		SELECT kind FROM events WHERE kind > 0;
	CREATE MATERIALIZED VIEW counts WITH (dynamic_tables.target_lag = '100 ms') AS
		SELECT kind, count(*) FROM clean GROUP BY kind;
	INSERT INTO events VALUES (1), (2)});
becomes($node, 'SELECT count(*) FROM counts', 2, 'the pipeline runs');

sub stays_fresh_for
{
	my ($interval, $name) = @_;
	my $start = sql($node, 'SELECT now()');

	return becomes(
		$node, qq{
		SELECT data_timestamp > timestamptz '$start' + '$interval'
		FROM dynamic_tables.tables WHERE name = 'counts'}, 't', $name);
}

my $history = 'SELECT count(*) FROM dynamic_tables.refresh_history(result_limit => 10000)';

# Each capture worker reads the other's commits, and must not answer them with its own.
sql($node, 'CREATE DATABASE neighbour');
sql(
	$node, q{
	CREATE EXTENSION dynamic_tables;
	CREATE TABLE events (kind int);
	CREATE MATERIALIZED VIEW counts WITH (dynamic_tables.target_lag = '100 ms') AS SELECT count(*) FROM events;
	INSERT INTO events VALUES (1)}, 'neighbour');
wait_until($node, 'SELECT count = 1 FROM counts', 'neighbour');

my $next_xid = 'SELECT pg_snapshot_xmax(pg_current_snapshot())';

stays_fresh_for('2 seconds', 'it settles');
my $xid = sql($node, $next_xid);
my $rows = sql($node, $history);
my $position = sql($node, 'SELECT pg_current_wal_insert_lsn()');

stays_fresh_for('5 seconds', 'it stays fresh for fifty lags');
is(sql($node, $history), $rows, 'with no history');
cmp_ok(sql($node, "SELECT pg_current_wal_insert_lsn() - '$position'"),
	'<', 4096, 'and next to no WAL');
cmp_ok(sql($node, $next_xid) - $xid, '<', 4, 'or commits, though two databases are captured');
sql($node, 'DROP DATABASE neighbour');

for my $round (1, 2)
{
	sql($node, "CREATE TABLE noise_$round AS SELECT generate_series(1, 300000)", 'other');
	$position = sql($node, 'SELECT pg_current_wal_insert_lsn()');

	# A slot can restart only from a record that checkpoints, among others, write.
	# Capture does not commit just to move it by less than 1 MB, of some 18 here.
	becomes(
		$node, qq{
		CHECKPOINT;
		SELECT '$position' - least(confirmed_flush_lsn, restart_lsn) < 1024 * 1024
		FROM pg_replication_slots}, 't', "the slot passes another database's writes ($round)");
}
is(sql($node, $history), $rows, 'which leave no history either');

my $start = sql($node, 'SELECT now()');
sql($node, 'INSERT INTO events VALUES (3)');
becomes($node, 'SELECT count(*) FROM counts', 3, 'a write wakes the pipeline');
is(actions_since($node, $start), 'INCREMENTAL', 'with no rebuild');

$node->stop;
done_testing();
