# Capture starts at once, whatever transactions are open, and loses nothing that
# they or others write from then on.
#
# Tags: slow

use strict;
use warnings;

use DynamicTables qw(:all);
use Faults qw(:all);
use Refreshes qw(create_statement);
use Test::More;
use Workload qw(:all);

my $node = start_node(
	'start', 'max_prepared_transactions = 2', 'restart_after_crash = on', 'logical_decoding_work_mem = 64kB',
	"synchronous_standby_names = 'absent'", 'synchronous_commit = local');
my $our_slot = q{FROM pg_replication_slots WHERE plugin = 'dynamic_tables'};
my $is_confirmed = "SELECT confirmed_flush_lsn IS NOT NULL $our_slot";
my $wide = q{(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 1000) AS n)};

sub stream_statement
{
	my ($name, $source, $options) = @_;

	return "SELECT FROM dynamic_tables.create_stream('$name', '$source'" . ($options // '') . ");\n";
}

# Run statements while capture stands still, so that it decodes them under a catalog that has moved on.
sub ahead_of_capture
{
	my ($function) = @_;
	my $capture = pid_of($node, 'capture');

	sql($node, q{SELECT dynamic_tables.refresh('anchor')});
	kill 'STOP', $capture;
	$function->();
	kill 'CONT', $capture;
	return;
}

create_gate($node);
sql(
	$node, q{
	CREATE TABLE anchor_source (i int);
	CREATE TABLE tracked (v int);
	CREATE TABLE altered (id int);
	CREATE TABLE upserted (id int PRIMARY KEY);
	CREATE INDEX ON upserted (gate(id));
	CREATE DATABASE other;}
	  . create_statement('anchor', 'TABLE anchor_source')
	  . create_statement('total', 'SELECT sum(v) FROM tracked'));

# This one stays open in another database, so that the catalog below is younger than the oldest transaction.
my $idler = open_session($node, 'other');
session_sql($idler, 'BEGIN; CREATE TABLE idle (i int)');
sql(
	$node, q{
	CREATE TABLE events (id int, note text) PARTITION BY RANGE (id);
	CREATE TABLE events_1 PARTITION OF events FOR VALUES FROM (0) TO (100);
	BEGIN; SAVEPOINT s; CREATE TABLE staging (id int, note text); RELEASE s; COMMIT});

my %open = map { $_ => open_session($node) } qw(migration bystander upserter awaiting);
session_sql(
	$open{migration}, qq{
	BEGIN;
	CREATE TABLE orders (id int PRIMARY KEY, note text);
	INSERT INTO orders VALUES (1, 'before');
	SAVEPOINT undone; ALTER TABLE orders ADD undone int; ROLLBACK TO undone;
	SAVEPOINT kept; ALTER TABLE orders ADD amount int DEFAULT 7; CREATE TABLE scratch (i int); RELEASE kept;
	SAVEPOINT still_open; ALTER TABLE altered ADD extra text DEFAULT 'added'});
session_sql($open{bystander}, 'BEGIN; CREATE TABLE unrelated (i int); INSERT INTO unrelated VALUES (1)');
sql($node, q{BEGIN; CREATE TABLE prepared (i int); INSERT INTO prepared VALUES (1); PREPARE TRANSACTION 'old'});

# One is between the two records of an upsert, and one has committed but is not yet visible.
my $keeper = close_gate($node);
session_send($open{upserter}, 'INSERT INTO upserted VALUES (1) ON CONFLICT DO NOTHING');
session_send($open{awaiting}, 'SET synchronous_commit = on; CREATE TABLE awaited (i int)');
wait_until($node, q{SELECT count(*) = 2 FROM pg_stat_activity WHERE wait_event IN ('advisory', 'SyncRep')});

renew_slot($node, 'anchor');
my $log_offset = -s $node->logfile;
is(sql($node, $is_confirmed), 'f', 'capture runs before the open transactions have ended');
open_gate($keeper);
sql($node, q{SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'});
session_output($_) for @open{qw(upserter awaiting)};

session_sql(
	$open{migration},
	stream_statement('new_orders', 'orders', ", append_only => true")
	  . stream_statement('alterations', 'altered')
	  . create_statement('amounts', 'SELECT sum(amount), sum(length(note)) AS length FROM orders') . qq{
	INSERT INTO altered VALUES (1);
	INSERT INTO orders VALUES (2, $wide);
	INSERT INTO scratch VALUES (1);
	ALTER TABLE scratch ALTER i TYPE text;
	INSERT INTO scratch VALUES ('two');
	DROP TABLE scratch;
	ALTER TABLE orders ADD later int;
	SAVEPOINT undone; ALTER TABLE orders ALTER amount SET NOT NULL; INSERT INTO orders VALUES (3); ROLLBACK TO undone;
	INSERT INTO orders SELECT n, 'spilled' FROM generate_series(1001, 3000) AS n;
	UPDATE orders SET amount = 8 WHERE id <= 2;
	COMMIT});
my $orders = 'SELECT count(*), min(id), max(length(note)), max(amount) FROM new_orders';
is(sql($node, $orders), '2001|2|32000|7', 'a stream made in a migration has what that wrote afterwards, and no more');
is(sql($node, 'SELECT id, extra FROM alterations'), '1|added', 'with the columns that it added before the slot');
is(refresh_outcome($node, 'amounts'), 'INCREMENTAL', 'and its dynamic table is incremental from the start');

sql($node, q{COMMIT PREPARED 'old'});
sql($node, stream_statement("${_}_stream", $_) . "INSERT INTO $_ VALUES (2)") for qw(prepared awaited);
is(sql($node, 'SELECT i FROM prepared_stream UNION ALL SELECT i FROM awaited_stream'),
	"2\n2", 'tables of a prepared transaction, and of one that awaited a standby, are followed');

sql($node,
		stream_statement('staged', 'staging', ', append_only => true')
	  . stream_statement('new_events', 'events', ', append_only => true')
	  . create_statement('event_count', 'SELECT count(*), sum(length(note)) FROM events'));
ahead_of_capture(
	sub {
		sql(
			$node, qq{
			INSERT INTO staging VALUES (1, $wide); TRUNCATE staging;
			INSERT INTO staging VALUES (2); VACUUM FULL staging;
			BEGIN; INSERT INTO staging VALUES (3); TRUNCATE staging; INSERT INTO staging VALUES (4); COMMIT;
			INSERT INTO events VALUES (1, $wide);
			CREATE TABLE events_2 PARTITION OF events FOR VALUES FROM (100) TO (200);
			INSERT INTO events VALUES (101, 'new partition');
			DROP TABLE events_1});
	});
my $ids = q{SELECT string_agg(id || ':' || coalesce(length(note), 0), ' ' ORDER BY id) FROM };
is(sql($node, $ids . 'staged'), '1:32000 2:0 3:0 4:0', 'rows are logged although their files were replaced');
is(sql($node, $ids . 'new_events'), '1:32000 101:13', 'or their partitions made and dropped');
is(refresh_outcome($node, 'event_count'), 'INCREMENTAL', 'which a dynamic table follows too');

session_sql($open{bystander}, 'INSERT INTO unrelated VALUES (2); INSERT INTO orders VALUES (4); COMMIT');
is(refresh_outcome($node, 'amounts'), 'INCREMENTAL', 'an old transaction can begin to write a source');

sql($node, 'CHECKPOINT');
is(sql($node, $is_confirmed), 'f', 'all that was while the oldest transaction stayed open');

sql($node, 'SELECT pg_terminate_backend(' . pid_of($node, 'capture') . '); INSERT INTO orders VALUES (5)');
is(refresh_outcome($node, 'amounts'), 'INCREMENTAL', 'a new capture worker carries on');
is(count_in_log($node, qr/capture ERROR/, $log_offset), 0, 'and none has met an error');

close_session($_) for values %open;
sql($node, q{BEGIN; INSERT INTO orders VALUES (6); PREPARE TRANSACTION 'young'});
my $capture = pid_of($node, 'capture');
kill 'STOP', $capture;
sql($node, 'INSERT INTO orders VALUES (7)');
kill_process($node, $capture);
$idler->{process}->kill_kill;
is(refresh_outcome($node, 'amounts'), 'INCREMENTAL', 'so does one after a crash');
is(sql($node, $is_confirmed), 'f', 'the slot stays put for a transaction that was open when the old ones ended');
sql($node, q{COMMIT PREPARED 'young'});
becomes($node, $is_confirmed, 't', 'and then becomes an ordinary slot');
$node->restart;
sql($node, 'INSERT INTO orders VALUES (8)');
is(sql($node, $orders), '2006|2|32000|7', 'which has neither lost nor repeated a row');
is(refresh_outcome($node, 'amounts'), 'INCREMENTAL', 'for any consumer');

# What was written to a tracked table before the slot is gone, and must not be missed silently.
my $writer = open_session($node);
my $creator = open_session($node);
session_sql($writer, 'BEGIN; SAVEPOINT s; INSERT INTO tracked VALUES (1)');
sql($node, q{BEGIN; INSERT INTO tracked VALUES (10); PREPARE TRANSACTION 'writer'});
session_sql($creator, 'BEGIN; INSERT INTO tracked VALUES (100)');
renew_slot($node, 'anchor');
my $lost = 'REINITIALIZE: "tracked" has changes that are missing from the log';
is(refresh_outcome($node, 'total'), $lost, 'a table of the lost slot rebuilds');
is(refresh_outcome($node, 'total'), 'NO_DATA', 'once');
session_send($creator, stream_statement('tracked_stream', 'tracked') . 'INSERT INTO tracked VALUES (1000)');
wait_until($node, q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'});
session_sql($writer, 'COMMIT');
is(refresh_outcome($node, 'total'), $lost, 'and again when a writer from before the slot commits');
sql($node, q{COMMIT PREPARED 'writer'});
is(refresh_outcome($node, 'total'), $lost, 'even a prepared one');
session_output($creator);
session_sql($creator, 'COMMIT');
is(sql($node, 'SELECT v FROM tracked_stream'), '1000', 'a new stream waits for those writers, and is whole');

# Here a migration's catalog rows from before and after the slot cannot be told apart.
session_sql($creator, 'BEGIN; CREATE TABLE moved (i int)');
renew_slot($node, 'anchor');
session_sql($creator, 'ALTER TABLE moved ADD j int;' . stream_statement('moved_stream', 'moved') . 'INSERT INTO moved VALUES (1)');
sql($node, 'VACUUM FULL pg_attribute');
session_sql($creator, 'COMMIT');
is(sql($node, 'SELECT i FROM moved_stream'), 1, 'a migration whose catalog is rewritten cannot be decoded, but its stream recovers the row');
sql($node, q{SELECT dynamic_tables.refresh('total'); INSERT INTO tracked VALUES (2)});
is(refresh_outcome($node, 'total'), 'INCREMENTAL', 'and capture starts afresh');
close_session($_) for $writer, $creator;

done_testing();
