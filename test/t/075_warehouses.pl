# Warehouses: their size, settings, order of work, independence and usage.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use PostgreSQL::Test::Utils;
use Refreshes qw(start_capture);
use Tasks qw(:all);
use Workload qw(:all);

# Of the 8 slots, 4 are left for workers.
my $node = start_task_node('warehouses', 'max_worker_processes = 8');
start_capture($node);

sub load_query
{
	my ($warehouse) = @_;

	return "SELECT running, queued FROM warehouses WHERE name = '$warehouse'";
}

sql(
	$node, q{
	CREATE ROLE alice LOGIN;
	GRANT CREATE ON SCHEMA public TO alice;
	CREATE TABLE source (id int);
	CREATE FUNCTION seen(id int) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
		RETURN current_setting('work_mem');
	END $$;
	SELECT create_warehouse('small', 1, '{"work_mem": "11MB"}'), create_warehouse('loader', 1, '{"work_mem": "12MB"}');
	SELECT create_task('memory', $$SELECT note(seen(0))$$, warehouse => 'SMALL');
	SELECT create_task('held' || i, 'SELECT gate(0)', warehouse => 'small') FROM generate_series(1, 6) AS i;
	SELECT create_task('free', 'SELECT count(*) FROM generate_series(1, 500000)');
	INSERT INTO source VALUES (1);
	SELECT create_dynamic_table('observed', 'SELECT id, seen(id) FROM source', '200 ms', 'small', 'incremental', 'on_schedule',
								initialization_warehouse => 'loader')});

wait_until($node, q{SELECT relispopulated FROM pg_class WHERE relname = 'observed'});
sql($node, 'INSERT INTO source VALUES (2)');
becomes($node, q{SELECT string_agg(seen, ' ' ORDER BY id) FROM observed},
	'12MB 11MB', q{refreshes have their warehouse's settings, and the first load its own});
sql($node, q{SELECT alter_warehouse('small', settings => '{}'); INSERT INTO source VALUES (3)});
becomes($node, 'SELECT seen FROM observed WHERE id = 3', '4MB', 'which do not outlast their removal');
sql($node, q{SELECT drop_dynamic_table('observed'), alter_warehouse('small', settings => '{"work_mem": "13MB"}')});
run_graph($node, 'memory');
is(sql($node, 'SELECT take_notes()'), '13MB', 'so do tasks');

sql(
	$node, q{
	SELECT alter_warehouse('loader', settings => '{"statement_timeout": 100}');
	SET ROLE alice;
	SELECT create_task('hers', 'SELECT pg_sleep(60)', warehouse => 'loader')});
like(outcome_of($node, 'hers'), qr/^FAILED 57014 .*statement timeout/, 'statement_timeout is among them');
sql($node, q{SELECT alter_warehouse('loader', settings => '{"session_replication_role": "replica"}')});
like(outcome_of($node, 'hers'), qr/^FAILED 42501 .*session_replication_role/, q{settings apply with the owner's rights});
sql($node, 'REVOKE USAGE ON FOREIGN SERVER loader FROM PUBLIC');
like(outcome_of($node, 'hers'), qr/^FAILED 42501 .*warehouse "loader"/, 'and USAGE is checked at each run');

sql(
	$node, q{
	SELECT create_dynamic_table('producer', 'TABLE source', '300 ms');
	SELECT create_dynamic_table('relaxed', 'TABLE source', '2 s', 'small');
	SELECT create_dynamic_table('consumer', 'TABLE producer', '300 ms', 'small')});
my $keeper = close_gate($node);
sql($node, q{SELECT execute_task('held1')});
await_gate($node);
my $saturated = sql($node, 'INSERT INTO source VALUES (4) RETURNING now()');
becomes($node, load_query('small'), '1|2', 'a warehouse runs no more than its size, and queues the rest');
my $id = sql($node, q{SELECT execute_task('memory')});
becomes($node, load_query('small'), '1|3', 'tasks and refreshes alike');
is(outcome_of($node, 'free'), 'SUCCEEDED', 'a saturated warehouse delays no task of another');
sql($node, 'INSERT INTO source VALUES (5)');
becomes_exact($node, 'producer', 'and no table, even one that its own tables read');

open_gate($keeper);
await_graph($node, $id);
is( sql(
		$node, qq{
		SELECT string_agg(name, ' ' ORDER BY started) FROM (
			SELECT name, min(refresh_start_time) AS started FROM refresh_history()
			WHERE refresh_start_time > '$saturated' AND name <> 'producer' GROUP BY name
			UNION ALL SELECT name, query_start_time FROM task_history('memory', '$saturated')) AS jobs}),
	'consumer relaxed memory',
	'what was queued runs in the order of its deadlines');
is( sql($node, q{SELECT warehouse, kind, runs, busy_seconds > 1, cpu_seconds < 0.5 FROM warehouse_usage WHERE name = 'held1'}),
	'small|TASK|1|t|t',
	'warehouse_usage counts a wait as busy time');
is(sql($node, q{SELECT warehouse, cpu_seconds BETWEEN 0.01 AND busy_seconds FROM warehouse_usage WHERE name = 'free'}),
	'default|t', 'work as CPU time');
is(sql($node, q{SELECT kind, queued_seconds > 0.5 FROM warehouse_usage WHERE name = 'consumer'}),
	'DYNAMIC_TABLE|t', 'and the time in the queue');
sql($node, q{DROP MATERIALIZED VIEW relaxed, consumer, producer});

$keeper = close_gate($node);
sql($node, q{SELECT alter_warehouse('small', 6), count(execute_task('held' || i)) FROM generate_series(1, 6) AS i});
becomes(
	$node,
	q{SELECT running, queued, state_reason FROM warehouses WHERE name = 'small'},
	'4|2|work is queued because max_worker_processes is too low',
	'too few worker slots queue work');
like(slurp_file($node->logfile), qr/WARNING: +no background worker slot.*\n.*SET max_worker_processes/, 'and the log says so');
$id = sql($node, q{SELECT execute_task('free')});
open_gate($keeper);
is(await_graph($node, $id), 'SUCCEEDED', 'a warehouse with no worker gets a slot once one is free');
becomes($node, q{SELECT count(*) FROM task_history() WHERE name LIKE 'held%' AND state = 'SUCCEEDED'}, 7, 'nothing is lost');
becomes($node, q{SELECT count(*) FROM pg_stat_activity WHERE backend_type LIKE '%task worker'}, 0, 'idle workers exit');

$node->stop;
done_testing();
