# A slot that is made amid other people's writes and DDL harms neither capture
# nor their own slots.  SLOT_ROUNDS sets how often it is made anew.
#
# Tags: slow

use strict;
use warnings;

use DynamicTables qw(:all);
use Faults qw(:all);
use Refreshes qw(create_statement);
use Test::More;
use Workload qw(:all);

my $node = start_node('busy_start', 'logical_decoding_work_mem = 1MB');
my $our_slot = q{FROM pg_replication_slots WHERE plugin = 'dynamic_tables'};

sql(
	$node, q{
	CREATE TABLE anchor_source (i int);
	CREATE TABLE accounts (id int PRIMARY KEY, n int, note text);
	ALTER TABLE accounts ALTER note SET STORAGE EXTERNAL;
	CREATE TABLE blobs (body text);
	ALTER TABLE blobs ALTER body SET STORAGE EXTERNAL;
	CREATE DATABASE other});
sql($node, q{SELECT pg_create_logical_replication_slot('theirs', 'test_decoding')}, 'other');

# The first slot is made while a transaction is nearly always in the middle of a TOAST value.
my ($earlier, $later) = map { open_session($node) } 1 .. 2;
session_sql($earlier, 'BEGIN; SELECT pg_current_xact_id()');
sql($node, 'CREATE TABLE their_table (i int)', 'other');
my $keeper = close_gate($node);
session_send(
	$earlier, q{
	DO $$
	DECLARE
		body text := repeat('x', 4000000);
	BEGIN
		WHILE NOT pg_try_advisory_xact_lock_shared(42) LOOP
			INSERT INTO blobs VALUES (body);
		END LOOP;
	END $$;
	COMMIT});
wait_until($node, q{SELECT pg_table_size('blobs') > 1000000});
sql($node, create_statement('anchor', 'TABLE anchor_source'));

# A slot reads a saved state only at a point where some transaction is running.
session_sql($later, 'BEGIN; SELECT pg_current_xact_id()');
open_gate($keeper);
session_output($earlier);
wait_until($node, "SELECT confirmed_flush_lsn IS NOT NULL $our_slot");
my $restart = sql($node, "SELECT restart_lsn $our_slot");

# Slots share the saved states of their snapshot builders, and capture was the first to save this one.
sql($node, 'INSERT INTO their_table VALUES (1)', 'other');
sql($node, "SELECT FROM pg_logical_slot_get_changes('theirs', pg_lsn '$restart' + 1, NULL);" x 2, 'other');
is(sql($node, q{SELECT restart_lsn FROM pg_replication_slots WHERE slot_name = 'theirs'}),
	$restart, "another database's slot restarts from the state that capture saved");
is(sql($node, q{SELECT data FROM pg_logical_slot_get_changes('theirs', NULL, NULL) WHERE data ~ 'INSERT'}, 'other'),
	'table public.their_table: INSERT: i[integer]:1', 'and finds its own tables there');
sql($node, q{SELECT pg_drop_replication_slot('theirs')}, 'other');
session_sql($later, 'COMMIT');

# Two transactions overlap, and a migration commits while the second is open.
session_sql($earlier, 'BEGIN; INSERT INTO blobs VALUES (1)');
renew_slot($node, 'anchor');
session_sql($later, 'BEGIN; INSERT INTO blobs VALUES (2)');
session_sql($earlier, 'COMMIT');
sql($node, 'CREATE TABLE events (id int, part int) PARTITION BY HASH (part);' . join q{},
	map { "CREATE TABLE events_$_ PARTITION OF events FOR VALUES WITH (MODULUS 24, REMAINDER $_);" } 0 .. 23);
session_sql($later, 'COMMIT');

sql($node, create_statement('totals', 'SELECT part, count(*) FROM events GROUP BY part'));
my $start = sql($node, 'SELECT now()');
sql($node, join q{},
	map { "INSERT INTO events SELECT g, g % (1 + $_ * 7 % 60) FROM generate_series(1, 20 * $_) AS g; REFRESH MATERIALIZED VIEW totals;" }
	  1 .. 40);
is(actions_since($node, $start), 'INCREMENTAL', 'capture survives DDL that commits as its slot is made');
is_exact($node, 'totals', 'and is exact');

# These writers are always in the middle of some DDL.
my $writers = start_writers(
	$node, q{
	\set id random(1, 50)
	BEGIN;
	CREATE TABLE IF NOT EXISTS own_:client_id (i int, t text);
	SAVEPOINT s;
	INSERT INTO own_:client_id VALUES (1, 'one');
	INSERT INTO blobs VALUES (repeat('x', 100000));
	ALTER TABLE own_:client_id ALTER i TYPE bigint;
	RELEASE s;
	INSERT INTO accounts VALUES (:id, 1, repeat('y', 5000)) ON CONFLICT (id) DO UPDATE SET n = accounts.n + 1;
	SAVEPOINT s;
	ALTER TABLE own_:client_id ADD undone int;
	ROLLBACK TO s;
	INSERT INTO own_:client_id VALUES (2, 'two');
	DROP TABLE own_:client_id;
	COMMIT;
	\sleep 10 ms}, '--client', 2);
sql($node, create_statement('balance', 'SELECT sum(n), sum(length(note)) AS length FROM accounts'));

my $idler = open_session($node, 'other');
for my $round (1 .. $ENV{SLOT_ROUNDS} // 1)
{
	session_sql($idler, 'BEGIN; SELECT pg_current_xact_id()');
	renew_slot($node, 'balance');
	sql($node, q{SELECT dynamic_tables.create_stream('changes', 'accounts', or_replace => true)});
	wait_until($node, 'SELECT count(*) > 3 FROM changes');
	session_sql($idler, 'COMMIT');
	wait_until($node, "SELECT confirmed_flush_lsn IS NOT NULL $our_slot");
	is(sql($node, q{SELECT count(*) FROM dynamic_tables.verify('balance')}), 0, "round $round: the table is exact amid the writers");

	# This worker starts from the state that the last one saved.
	sql($node, "SELECT pg_terminate_backend(active_pid) $our_slot");
	$start = sql($node, 'SELECT now()');
	wait_until($node, q{SELECT refresh_action <> 'NO_DATA' FROM dynamic_tables.refresh('balance')});
	is(actions_since($node, $start), 'INCREMENTAL', "round $round: and stays incremental under the next worker");
}
is(stop_writers($writers), '', 'no writer failed');
sql($node, q{SELECT dynamic_tables.refresh('balance')});
is_exact($node, 'balance', 'the table ends exact');
is(count_in_log($node, qr/capture ERROR|terminated by signal/, 0), 0, 'and capture met no error');
close_session($_) for $earlier, $later, $idler;

done_testing();
