# A dump is exact beside writers and consumers, on a standby, and without
# capture: a copy and its restored stream add up to the restored table.
#
# Tags: slow

use strict;
use warnings;

use Test::More;

use Dumps qw(run_program);
use DynamicTables qw(:all);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Workload qw(:all);

my $directory = PostgreSQL::Test::Utils::tempdir();
my $node = start_node('loaded', 'max_worker_processes = 24');
my $target = configured_node('target');
my $consume = q{
	WITH logged AS (INSERT INTO appended_copy SELECT id FROM appended)
	INSERT INTO copy SELECT id, value, CASE metadata$action WHEN 'INSERT' THEN 1 ELSE -1 END FROM changes};

$target->start;
sql(
	$node, q{
	CREATE TABLE t (id serial PRIMARY KEY, value int);
	CREATE TABLE copy (id int, value int, weight int);
	CREATE TABLE appended_copy (id int);
	SELECT dynamic_tables.create_stream('changes', 't'), dynamic_tables.create_stream('appended', 't', append_only => true)});

# Returns what the programs said, and whatever does not add up.
sub dump_and_compare
{
	my ($source, @options) = @_;
	my $said = run_program(qw(pg_dump --format custom), @options, '--file', "$directory/dump", $source->connstr('postgres'));

	sql($target, 'DROP DATABASE IF EXISTS restored; CREATE DATABASE restored');
	$said .= run_program('pg_restore', '--dbname', $target->connstr('restored'), "$directory/dump");
	my (undef, $output, $errors) = $target->psql('restored', q{
		SELECT id, value, sum(weight)
		FROM (TABLE copy UNION ALL SELECT id, value, CASE metadata$action WHEN 'INSERT' THEN 1 ELSE -1 END FROM changes
			  UNION ALL SELECT id, value, -1 FROM t) AS sides
		GROUP BY id, value HAVING sum(weight) <> 0 LIMIT 5;
		SELECT id, count(*) FROM (SELECT id FROM appended_copy UNION ALL SELECT id FROM appended UNION ALL SELECT id FROM t) AS sides
		GROUP BY id HAVING count(*) <> 2 LIMIT 5;
		SELECT stale_reason FROM dynamic_tables.streams WHERE stale});
	return "$said$output$errors";
}

# The snapshot sees changes that capture logs only later, and that are consumed and trimmed before pg_dump starts.
{
	my $capture = sql($node, q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'dynamic_tables capture'});
	my $session = open_session($node);

	kill 'STOP', $capture;
	sql($node, 'INSERT INTO t (value) SELECT i FROM generate_series(1, 1000) AS i');
	my $snapshot = session_sql($session, 'BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT pg_export_snapshot()');
	kill 'CONT', $capture;
	sql($node, "UPDATE t SET value = 0 WHERE id < 10; $consume");
	wait_until($node, q{SELECT logged_changes = 0 FROM dynamic_tables.sources});
	sql($node, 'VACUUM');
	is(dump_and_compare($node, '--snapshot', $snapshot), '', 'changes that were captured and trimmed after the snapshot are carried');
	is(sql($target, 'SELECT count(*), min(value) FROM changes', 'restored'), '1000|1', 'and no later ones');

	is( session_sql($session, q{
			SELECT count(*) > 0 FROM dynamic_tables._dump_pending_changes();
			SELECT DISTINCT mode FROM pg_locks WHERE pid = pg_backend_pid() AND locktype <> 'virtualxid' AND mode NOT IN ('AccessShareLock', 'RowShareLock')}),
		't', 'a dump holds no lock that a writer waits for');
	close_session($session);
}

$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->append_conf('postgresql.conf', "max_standby_streaming_delay = -1\nhot_standby_feedback = on");
$standby->start;

my $writers = start_writers($node, "INSERT INTO t (value) VALUES (1);\nUPDATE t SET value = value + 1 WHERE id = 1 + :client_id;\n", qw(--client 2 --rate 200));
my $consumer = start_writers($node, $consume =~ s/\n/ /gr, qw(--rate 5));

wait_until($node, 'SELECT count(*) > 1050 FROM appended_copy');
is(dump_and_compare($node), '', "dump $_ beside writers and a consumer is exact") for 1, 2;
is(dump_and_compare($standby), '', 'and so is one of a standby');
$writers->{process}->signal('TERM');
is(stop_writers($consumer) . stop_writers($writers), '', 'they met no error');

sql($node, 'INSERT INTO t (value) VALUES (-1); SELECT count(*) FROM changes');
$node->wait_for_catchup($standby);
is(dump_and_compare($standby), '', 'a standby of an idle primary is dumped too');
is(sql($target, 'SELECT count(*) FROM changes WHERE value = -1', 'restored'), 1, 'with its last change');

# The table is as it was, so no checksum tells of this row.
{
	my $capture = sql($node, q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'dynamic_tables capture'});

	my ($writer, $other) = map { open_session($node) } 1, 2;
	my $lacking = sub {
		$node->wait_for_catchup($standby, 'replay', $node->lsn('flush'));
		return join ' ',
		  run_program(qw(pg_dump --verbose --file), "$directory/behind", $standby->connstr('postgres')) =~ /may lack some changes of stream (\S+)/g;
	};

	# Both transactions write before the position that capture stores, and commit after it.
	session_sql($writer, 'BEGIN; INSERT INTO t (value) VALUES (-3); DELETE FROM t WHERE value = -3');
	session_sql($other, 'BEGIN; CREATE TABLE unrelated AS SELECT 1');
	sql($node, 'INSERT INTO t (value) VALUES (4); SELECT count(*) FROM changes');
	kill 'STOP', $capture;
	session_sql($other, 'COMMIT');
	is($lacking->(), '', 'a commit that capture has not reached costs nothing if it wrote other tables');
	session_sql($writer, 'COMMIT');
	is($lacking->(), 'public.appended', 'but a row that came and went is missed by a stream that shows it, and the dump says so');
	kill 'CONT', $capture;
	close_session($_) for $writer, $other;
	sql($node, 'SELECT count(*) FROM changes');
}
$standby->stop;

# Without the library, nothing captures.
$node->append_conf('postgresql.conf', q{shared_preload_libraries = ''});
$node->restart;
dump_and_compare($node);
is(sql($target, q{SELECT stale FROM dynamic_tables.streams WHERE name = 'changes'}, 'restored'),
	'f', 'without capture, a stream whose table has not changed since is carried');
sql($node, 'INSERT INTO t (value) VALUES (-2)');
like(dump_and_compare($node, '--verbose'), qr/WARNING:  the dump may lack some changes of stream public[.]changes/, 'otherwise the dump says what it lacks');
is(sql($target, 'CREATE TABLE taken AS TABLE changes; SELECT value FROM taken WHERE value < 0', 'restored'),
	-1, 'the restored stream delivers what was captured');
like(($target->psql('restored', 'TABLE changes'))[2], qr/is stale: its dump may lack changes.*resume_stream/s, 'and then tells of the gap');

$_->stop for $node, $target;
done_testing();
