# Transactions that end late: prepared ones, one that stays open throughout, and
# commits that wait for a synchronous standby.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Faults qw(:all);
use Refreshes qw(start_capture create_statement);

my $node = start_node('transactions', 'max_prepared_transactions = 5', 'synchronous_commit = local',
	"synchronous_standby_names = 'absent'");
start_capture($node);
sql(
	$node, q{
	CREATE TABLE t (v int);
	CREATE TABLE sink (v int);
	CREATE MATERIALIZED VIEW scheduled WITH (dynamic_tables.target_lag = '20 ms') AS SELECT v FROM t;
	SELECT dynamic_tables.create_stream('s', 't');
	} . create_statement('manual', 'SELECT v FROM t'));

my $consume = 'INSERT INTO sink SELECT v FROM s';

# Both tables, and all that was ever consumed from the stream, hold these values.
sub all_hold
{
	my ($values, $name) = @_;
	my $list = q{SELECT string_agg(v::text, ' ' ORDER BY v) FROM};
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	becomes($node, "$list scheduled", $values, $name);
	return is(sql($node, "SELECT refresh_action FROM dynamic_tables.refresh('manual'); $consume; $list manual; $list sink"),
		"INCREMENTAL\n$values\n$values", 'in a manual table and a stream too');
}

sql(
	$node, q{
	BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'kept';
	BEGIN; INSERT INTO t VALUES (-1); PREPARE TRANSACTION 'undone';
	INSERT INTO t VALUES (2)});
all_hold('2', 'prepared writes do not show');
sql(
	$node, qq{
	INSERT INTO t VALUES (3);
	BEGIN; $consume; SELECT FROM dynamic_tables.refresh('manual'); PREPARE TRANSACTION 'consumer';
	CREATE DATABASE fresh});
sql(
	$node, q{
	BEGIN;
	CREATE EXTENSION dynamic_tables;
	CREATE TABLE t (v int);
	CREATE MATERIALIZED VIEW scheduled WITH (dynamic_tables.target_lag = '20 ms') AS TABLE t;
	PREPARE TRANSACTION 'installation'}, 'fresh');
$node->stop('immediate');
$node->start;
sql($node, q{COMMIT PREPARED 'kept'; ROLLBACK PREPARED 'undone'; COMMIT PREPARED 'consumer'});
all_hold('1 2 3', 'after a crash, prepared writers and consumers count once');

wait_until($node, q{SELECT count(*) = 2 FROM pg_stat_activity WHERE backend_type = 'dynamic_tables scheduler'});
sql($node, q{COMMIT PREPARED 'installation'; INSERT INTO t VALUES (1)}, 'fresh');
becomes($node, 'TABLE scheduled', 1, 'an installation that was prepared starts by itself', 'fresh');
sql($node, 'DROP DATABASE fresh');

sql($node, qq{INSERT INTO t VALUES (4); BEGIN; $consume; PREPARE TRANSACTION 'consumer'; ROLLBACK PREPARED 'consumer'});
all_hold('1 2 3 4', 'a prepared consumer that is rolled back has consumed nothing');

# From here on one transaction has a snapshot and a write.
my $old = open_session($node);
my $before = session_sql($old, 'BEGIN ISOLATION LEVEL REPEATABLE READ; INSERT INTO t VALUES (0); SELECT count(*) FROM scheduled');
sql($node, 'INSERT INTO t VALUES (5)');
all_hold('1 2 3 4 5', 'an open transaction holds up no refresh');
becomes($node, q{SELECT logged_changes FROM dynamic_tables.sources WHERE name = 't'}, 0, 'nor the trimming of the log');

# This commit is in the WAL, and so in the log, but no snapshot sees it.
my $stalled = open_session($node);
my $pid = session_sql($stalled, 'SET synchronous_commit = on; SET client_min_messages = error; SELECT pg_backend_pid()');
sql($node,
	'CREATE TABLE lone (v int);' . create_statement('forgotten', 'TABLE lone') . 'INSERT INTO lone VALUES (1); INSERT INTO t VALUES (6)');
all_hold('1 2 3 4 5 6', 'all is captured so far');
session_send($stalled, 'BEGIN; INSERT INTO t VALUES (7); INSERT INTO lone VALUES (2); COMMIT');
wait_until($node, "SELECT wait_event = 'SyncRep' FROM pg_stat_activity WHERE pid = $pid");

my $logged = q{SELECT logged_changes FROM dynamic_tables.sources WHERE name = 'lone'};
wait_until($node, "SELECT ($logged) = 2");
sql($node, q{DROP MATERIALIZED VIEW manual; ALTER SYSTEM SET dynamic_tables.log_retention = '1s'; SELECT pg_reload_conf()});
wait_until($node, "SELECT ($logged) < 2");
is(sql($node, $logged), 1, 'a table that drops its backlog keeps a commit that waits for a standby');
sql($node, 'ALTER SYSTEM RESET dynamic_tables.log_retention; SELECT pg_reload_conf()');
like(refresh_outcome($node, 'forgotten'), qr/^REINITIALIZE.*dropped$/, 'and rebuilds without it');
sql($node, create_statement('manual', 'SELECT v FROM t') . 'INSERT INTO t VALUES (8), (9)');
all_hold('1 2 3 4 5 6 8 9', 'such a commit does not show, and holds up no refresh');

sql($node, "SELECT pg_cancel_backend($pid)");
session_output($stalled);
close_session($stalled);
all_hold('1 2 3 4 5 6 7 8 9', 'it shows once the wait is over');
is(refresh_outcome($node, 'forgotten'), 'INCREMENTAL', 'also in the table that had dropped its backlog');

sql($node, 'SELECT pg_terminate_backend(' . pid_of($node, 'capture') . ', 60000)');
is(session_sql($old, 'SELECT count(*) FROM scheduled; COMMIT'), $before, 'the open transaction has kept its view');
close_session($old);
all_hold('0 1 2 3 4 5 6 7 8 9', 'and its write arrives, through a restart of capture');

# A snapshot that is taken while a process has too many subtransactions is marked as overflowed.
sub overflows_during
{
	my ($statement) = @_;
	my $session = open_session($node);
	my $snapshot;

	session_sql($session, "BEGIN; $statement");
	sql($node, 'SELECT pg_current_xact_id()');
	$snapshot = sql($node, q{BEGIN; SELECT pg_read_file('pg_snapshots/' || pg_export_snapshot()); COMMIT});
	session_sql($session, 'COMMIT');
	close_session($session);
	return $snapshot =~ /^sof:(\d)/m ? $1 : $snapshot;
}

sql(
	$node, q{
	CREATE TABLE root (v int);
	CREATE VIEW link_0 AS TABLE root;
	SELECT format('CREATE MATERIALIZED VIEW link_%s WITH (dynamic_tables.target_lag = downstream) AS SELECT v FROM link_%s WHERE 1 / (v - %1$s) < 2',
		i, CASE WHEN i <= 68 THEN 0 ELSE 68 END)
	FROM generate_series(1, 69) AS i \gexec
	SELECT 'CREATE MATERIALIZED VIEW foot WITH (dynamic_tables.target_lag = manual) AS '
		|| string_agg('SELECT v FROM link_' || i, ' UNION ALL ') FROM generate_series(1, 69) AS i \gexec
	INSERT INTO root VALUES (0)});
is(overflows_during(q{SELECT FROM dynamic_tables.refresh('foot')}), 0, 'a pipeline of 70 tables does not overflow the subtransaction cache');
is_exact($node, 'foot', 'and is exact');

sql($node, q{INSERT INTO root VALUES (68); ALTER MATERIALIZED VIEW foot SET (dynamic_tables.target_lag = '100 ms')});
becomes(
	$node, q{
	SELECT string_agg(DISTINCT name || ' ' || state, ', ') FROM dynamic_tables.refresh_history(error_only => true)
	WHERE name ~ 'link|foot'}, 'foot UPSTREAM_FAILED, link_68 FAILED, link_69 UPSTREAM_FAILED',
	'a failure in it is that table\'s own');
is(sql($node, join ' + ', 'SELECT 0', map { "(SELECT count(*) FROM link_$_)" } 1 .. 67), 2 * 67, 'and costs the others nothing');

$node->stop;
done_testing();
