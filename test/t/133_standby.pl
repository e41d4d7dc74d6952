# A standby: what can be read there, its promotion, and the former primary
# following it.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Moving qw(:all);
use PostgreSQL::Test::Cluster;

local $ENV{no_proxy} = '*';
my $primary = configured_node('primary', @MOVING_SETTINGS, 'hot_standby_feedback = on', 'wal_receiver_status_interval = 1s');
my $standby = PostgreSQL::Test::Cluster->new('standby');
my $our_slot = q{FROM pg_replication_slots WHERE plugin = 'dynamic_tables'};

$primary->start;
my $has_failover_slots = sql($primary, 'SHOW server_version_num') >= 170000;

sub follow
{
	my ($follower, $leader) = @_;

	sql($leader, q{SELECT pg_create_physical_replication_slot('follower', true) WHERE NOT EXISTS
				   (SELECT FROM pg_replication_slots WHERE slot_name = 'follower')});
	$follower->set_standby_mode;
	$follower->append_conf('postgresql.conf',
		"primary_slot_name = follower\nprimary_conninfo = '" . $leader->connstr . " dbname=postgres'");
	return $follower->start;
}

sub catch_up
{
	my $position = sql($primary, 'CHECKPOINT; SELECT pg_current_wal_flush_lsn()');

	return wait_until($standby, "SELECT pg_last_wal_replay_lsn() >= '$position'");
}

create_pipeline($primary);
sql($primary, q{SELECT pg_create_physical_replication_slot('follower', true)});
$primary->backup('base');
$standby->init_from_backup($primary, 'base');
my $backup_end = sql($primary, 'SELECT pg_current_wal_lsn()');
follow($standby, $primary);

tables_follow($primary, 'primary');
catch_up();
is_exact($standby, 'shop.spending', 'a dynamic table follows on the standby');
is(definitions($standby), definitions($primary), 'where the views list the same');
is( sql($standby, q{
		SELECT pending_changes FROM dynamic_tables.streams WHERE name = 'order_changes';
		SELECT data_timestamp < now() AND rows = 6 FROM dynamic_tables.tables WHERE name = 'spending';
		SELECT count(*) > 0 FROM dynamic_tables.refresh_history();
		SELECT count(*) > 0 FROM dynamic_tables.task_history();
		SELECT count(*) > 0 FROM dynamic_tables.explain('shop.spending');
		SELECT count(*) = 0 FROM dynamic_tables.health() WHERE severity = 'ERROR' OR object = 'capture' OR code = 'LAG_MISSED';
		SELECT dynamic_tables.graph() ~ 'spending' AND dynamic_tables.metrics() ~ 'spending'}),
	"7\nt\nt\nt\nt\nt\nt", 'and tell how things stand');
is( error_of(
		$standby, q{
		SELECT format('SELECT count(v) FROM dynamic_tables.%I AS v', viewname) FROM pg_views WHERE schemaname = 'dynamic_tables' \gexec}),
	'', 'every view of the extension can be read');
like(error_of($standby, $_), qr/cannot read a stream during recovery.*on the primary/s, "$_ says where to go")
  for 'TABLE shop.order_changes', 'TABLE shop.spending_changes', q{SELECT system$stream_has_data('shop.order_changes')};
like(error_of($standby, "SELECT dynamic_tables.$_"), qr/read-only transaction/, "$_ is refused")
  for q{refresh('shop.spending')}, q{execute_task('shop.ping')}, q{suspend('shop.spending')};

if ($has_failover_slots)
{
	my $slot_position = "SELECT confirmed_flush_lsn $our_slot";

	# Let the slot come to rest.  PostgreSQL would log each snapshot only after 15 seconds.
	sql($primary, q{SELECT dynamic_tables.suspend_task('shop.beat')});
	wait_until($primary, "SELECT pg_log_standby_snapshot() IS NOT NULL AND restart_lsn >= '$backup_end' $our_slot");
	catch_up();
	$standby->append_conf('postgresql.conf', 'sync_replication_slots = on');
	$standby->reload;
	my $is_ready = sub {
		sql($primary, 'SELECT pg_log_standby_snapshot()');
		return sql($standby, "SELECT synced AND NOT temporary $our_slot");
	};
	is(DynamicTables::poll($is_ready, 't'), 't', 'the standby gets a copy of the slot');
	sql($primary, q{SELECT dynamic_tables.resume_task('shop.beat')});

	# From here on the copy falls behind.
	$standby->append_conf('postgresql.conf', 'sync_replication_slots = off');
	$primary->append_conf('postgresql.conf', 'synchronized_standby_slots = follower');
	$primary->reload;
	$standby->stop;
	my $received = sql($primary, q{SELECT restart_lsn FROM pg_replication_slots WHERE slot_name = 'follower'});
	my $start = sql($primary, 'SELECT now()');

	# The slot is otherwise confirmed every second, as the graph runs.
	tables_follow($primary, 'alone');
	wait_until($primary, "SELECT count(*) >= 3 FROM shop.beats WHERE time > '$start'");
	is(sql($primary, "SELECT ($slot_position) <= '$received' OR now() > timestamptz '$start' + '50 s'"),
		't', 'the slot does not pass a standby that it is told to wait for');
	$standby->start;
	my $copied = sql($standby, $slot_position);
	becomes($primary, "SELECT ($slot_position) > greatest(pg_lsn '$received', '$copied')", 't', 'until that has caught up');
}

# One transaction is consumed, one is under way, and one may not be captured yet.
my $session = open_session($primary);
session_sql($session, q{BEGIN; INSERT INTO shop.orders VALUES (-1, 'never', 999)});
sql(
	$primary, q{
	BEGIN;
	DELETE FROM shop.orders_copy WHERE id IN (SELECT id FROM shop.order_changes);
	INSERT INTO shop.orders_copy SELECT id, customer, amount FROM shop.order_changes WHERE metadata$action = 'INSERT';
	COMMIT;
	UPDATE shop.orders SET amount = 1000 WHERE id = 1});
$primary->stop;
$session->{process}->kill_kill;
my $reader = open_session($standby);
session_sql($reader, 'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM shop.spending');
$standby->promote;
my $unconsumed = 'SELECT count(*) FROM shop.spending_changes';
like(session_sql($reader, $unconsumed), qr/^[1-9]\d*$/, 'a snapshot from before the promotion can read a stream');
close_session($reader);

tables_follow($standby, 'promoted');
tasks_run($standby, 'promoted');
pipe_continues($standby, 'promoted');
streams_continue($standby, 'promoted');
if ($has_failover_slots)
{
	is(actions_since($standby, sql($standby, 'SELECT pg_postmaster_start_time()')), 'INCREMENTAL', 'and nothing was rebuilt');
	is(sql($standby, "SELECT failover, synced $our_slot"), 't|f', 'the slot is no longer a copy');
}

follow($primary, $standby);
becomes($primary, "SELECT count(*) $our_slot", 0, 'a former primary drops the slot that would keep its WAL for ever');

$_->stop for $primary, $standby;
done_testing();
