# What must carry over, or must not happen, while a database waits for its turn.
# The server has worker slots for one database at a time.
#
# Tags: slow

use strict;
use warnings;

use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use Test::More;

use DynamicTables qw(:all);

my $node = configured_node('between', 'max_worker_processes = 6', 'autovacuum = off');
my $scheduler = q{FROM pg_stat_activity WHERE backend_type = 'dynamic_tables scheduler' AND datname =};
my $has_data = q{SELECT dynamic_tables.stream_has_data('changes')};

# Each call waits for its database's capture worker, and so ends the other database's turn.
sub take_turns
{
	my ($rounds) = @_;

	sql($node, $has_data, $_) for qw(one two) x $rounds;
	return;
}

$node->start;
sql($node, "CREATE DATABASE $_") for qw(one two tasks);
sql($node, 'CREATE EXTENSION dynamic_tables; CREATE TABLE t (v int)', $_) for qw(one two tasks);
sql(
	$node, q{
	SELECT dynamic_tables.create_task('add', 'INSERT INTO t VALUES (1)');
	SELECT dynamic_tables.create_task('wait', 'SELECT pg_advisory_xact_lock(1)');
	SELECT dynamic_tables.create_task('daily', 'SELECT', schedule => '1440 minutes')}, 'tasks');
sql($node, q{SELECT dynamic_tables.create_stream('changes', 't')}, $_) for qw(one two);

my $next_xid = 'SELECT pg_snapshot_xmax(pg_current_snapshot())';

take_turns(3);
my $xid = sql($node, $next_xid);
take_turns(6);
cmp_ok(sql($node, $next_xid) - $xid, '<', 4, 'turns with nothing to do commit nothing');

# The request comes before the copy has had a turn.
wait_until($node, "SELECT count(*) = 0 $scheduler 'tasks'");
sql($node, 'CREATE DATABASE copied TEMPLATE tasks; \connect copied' . "\nSELECT dynamic_tables.execute_task('add')");
becomes($node, 'SELECT count(*) FROM t', 1, q{a request in a new copy is not taken for the original's}, 'copied');
sql($node, 'DROP DATABASE copied');

my $gate = open_session($node, 'tasks');
session_sql($gate, q{SELECT pg_advisory_lock(1), dynamic_tables.resume_task('daily'), dynamic_tables.execute_task('wait')});
wait_until($node, q{SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted});
take_turns(1);
sql($node, "SELECT pg_terminate_backend(pid) $scheduler 'tasks'");
becomes(
	$node, q{SELECT state FROM dynamic_tables.task_history() WHERE name = 'wait'},
	'FAILED', 'a scheduler that dies after its turn is replaced before its next tick', 'tasks');
close_session($gate);
sql($node, q{SELECT dynamic_tables.suspend_task('daily')}, 'tasks');

# The file's length counts the crashes of the server during capture.
sql($node, $has_data, 'two');
wait_until($node, "SELECT count(*) = 0 $scheduler 'one'");
my $oid = sql($node, q{SELECT oid FROM pg_database WHERE datname = 'one'});
my $start = sql($node, 'SELECT now()');
append_to_file($node->data_dir . "/pg_stat_tmp/dynamic_tables_capture.$oid", 'x' x 5);
my $reader = open_session($node, 'one');
session_send($reader, "$has_data \\gset\nSELECT clock_timestamp()");
sql($node, $has_data, 'two') for 1 .. 3;
my $end = session_output($reader);
close_session($reader);
my @pauses = slurp_file($node->logfile) =~ /change capture will start in (\d+) s/g;
is(scalar @pauses, 1, 'a pause of capture after crashes is announced once');
is(sql($node, "SELECT timestamptz '$end' - '$start' >= '$pauses[0] s'"), 't', 'and outlasts a turn');

$node->stop;
done_testing();
