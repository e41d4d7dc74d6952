# Graphs of tasks: order, failures, retries, values, and edits during a run.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Tasks qw(:all);
use Workload qw(:all);

my $node = start_task_node('graphs');

sub states_query
{
	my ($id) = @_;

	return qq{
		SELECT concat_ws(' ', state, tasks_completed || '/' || tasks_total,
						 (SELECT string_agg(key || ':' || value, ' ' ORDER BY key) FROM jsonb_each_text(tasks)))
		FROM task_graph_runs WHERE graph_run_id = $id};
}

sub states_of
{
	my ($id) = @_;

	return sql($node, states_query($id));
}

# A diamond: a, then b and c, then d, and the finalizer z.
sql(
	$node, q{
	CREATE TABLE divisor AS SELECT 1 AS value;
	SELECT create_task('a', $$SELECT system$set_return_value(system$get_task_graph_config('in.list[1]'))$$,
					   config => '{"in": {"list": ["w", "x"]}}');
	SELECT create_task('b', $$SELECT gate(0), system$set_return_value(system$get_predecessor_return_value() || 'b')$$,
					   after => '{a}');
	SELECT create_task('c', $$SELECT gate(0), system$set_return_value((1 / value)::text) FROM divisor$$, after => '{a}');
	SELECT create_task('d', $$SELECT note(system$get_predecessor_return_value('b') || system$get_predecessor_return_value('C'))$$,
					   after => '{b, c}');
	SELECT create_task('z', $$SELECT note(system$task_runtime_info('CURRENT_TASK_NAME') || '<' ||
										  system$task_runtime_info('current_root_task_name'))$$, finalize => 'a')});

is( states_of(run_graph($node, 'a')),
	'SUCCEEDED 5/5 a:SUCCEEDED b:SUSPENDED c:SUSPENDED d:SUSPENDED z:SUSPENDED',
	'tasks start suspended, and execute_task runs only the root');

sql($node, q{SELECT system$task_dependents_enable('a')});
my $keeper = close_gate($node);
my $id = sql($node, q{SELECT execute_task('a')});
becomes($node, states_query($id), 'EXECUTING 1/5 a:SUCCEEDED b:EXECUTING c:EXECUTING d:WAITING z:WAITING',
	'siblings run in parallel, and a child waits for all its parents');
my $body = sql($node, q{SELECT quote_literal(body) FROM tasks WHERE name = 'd'});
sql($node, q{SELECT alter_task('d', $$SELECT note('new d')$$), create_task('e', $$SELECT note('e')$$, after => '{d}'), resume_task('e')});
open_gate($keeper);
is(await_graph($node, $id), 'SUCCEEDED', 'a running graph may be edited');
is(sql($node, 'SELECT take_notes()'), 'xb1 z<a', 'the run ends on its old version, with its config and return values');
is(sql($node, "SELECT return_value FROM task_history('b') WHERE graph_run_id = $id"), 'xb', 'which the history shows');
run_graph($node, 'a');
is(sql($node, 'SELECT take_notes()'), 'new d e z<a', 'the next run has the new version');
sql($node, "SELECT drop_task('e'), alter_task('d', $body); UPDATE divisor SET value = 0");

$id = run_graph($node, 'a');
is(states_of($id), 'FAILED 5/5 a:SUCCEEDED b:SUCCEEDED c:FAILED d:BLOCKED z:SUCCEEDED',
	'a failure blocks its descendants, but not its sibling or the finalizer');
is(sql($node, q{SELECT name, error_code FROM task_history(error_only => true)}), 'c|22012', 'error_only finds it');
sql($node, q{UPDATE divisor SET value = 1; SELECT execute_task('a', retry_last => true)});
is(await_graph($node, $id, 2), 'SUCCEEDED', 'retry_last goes on with the same graph run');
is( runs_of($node, $id),
	'a:1:SUCCEEDED b:1:SUCCEEDED c:1:FAILED c:2:SUCCEEDED d:2:SUCCEEDED z:1:SUCCEEDED z:2:SUCCEEDED',
	'from the failed task');
is(sql($node, 'SELECT take_notes()'), 'z<a xb1 z<a', 'with the return values of the first attempt');

sql($node, q{UPDATE divisor SET value = 0; SELECT alter_task('a', retry_attempts => 2)});
is( runs_of($node, run_graph($node, 'a')),
	'a:1:SUCCEEDED b:1:SUCCEEDED c:1:FAILED c:2:FAILED c:3:FAILED z:3:SUCCEEDED',
	'automatic retries are bounded, and the finalizer comes after the last');
sql($node, q{UPDATE divisor SET value = 1; SELECT alter_task('a', unset => '{retry_attempts}')});
like(
	($node->psql('postgres', q{SELECT execute_task('a', retry_last => true)}))[2],
	qr/has changed since its last run/,
	'a graph that was edited is not retried');

sql($node, q{SELECT suspend_task('c'), alter_task('d', 'SELECT')});
is(states_of(run_graph($node, 'a')), 'SUCCEEDED 5/5 a:SUCCEEDED b:SUCCEEDED c:SUSPENDED d:SUCCEEDED z:SUCCEEDED',
	'a suspended parent is passed over');
sql($node, q{SELECT resume_task('c'), alter_task('c', condition => $$system$get_predecessor_return_value() = 'no'$$)});
is(states_of(run_graph($node, 'a')), 'SUCCEEDED 5/5 a:SUCCEEDED b:SUCCEEDED c:SKIPPED d:BLOCKED z:SUCCEEDED',
	'a skipped one blocks');
sql($node, q{SELECT alter_task('c', unset => '{condition}'), alter_task('a', condition => 'false')});
is(states_of(run_graph($node, 'a')), 'SKIPPED 5/5 a:SKIPPED b:BLOCKED c:BLOCKED d:BLOCKED z:BLOCKED',
	'and a skipped root blocks the finalizer too');

$keeper = close_gate($node);
sql($node, q{SELECT alter_task('a', timeout => '1 second', unset => '{condition}'), alter_task('c', timeout => '1 hour')});
$id = sql($node, q{SELECT execute_task('a')});
becomes($node, states_query($id), 'EXECUTING 3/5 a:SUCCEEDED b:FAILED c:EXECUTING d:BLOCKED z:WAITING',
	q{the root's timeout covers the graph, unless a child has its own});
sql($node, q{SELECT cancel_task('a')});
await_graph($node, $id);
is(states_of($id), 'FAILED 5/5 a:SUCCEEDED b:FAILED c:CANCELLED d:BLOCKED z:SUCCEEDED',
	'the finalizer runs after a timeout and a cancel');

sql($node, q{SELECT alter_task('a', unset => '{timeout}'), suspend_task('c')});
$id = sql($node, q{SELECT execute_task('a')});
await_gate($node);
my $next = sql($node, q{SELECT execute_task('a')});
sql($node, q{SELECT create_task('lone', 'SELECT')});
run_graph($node, 'lone');
is(runs_of($node, $next), 'a:1:SCHEDULED', 'runs of a graph do not overlap');
sql($node, q{SELECT alter_task('a', allow_overlapping_execution => true)});
becomes($node, q{SELECT count(*) FROM task_history('b') WHERE state = 'EXECUTING'}, 2, 'unless that is allowed');
sql($node, q{SELECT drop_task('a')});
open_gate($keeper);
is(await_graph($node, $_), 'SUCCEEDED', 'a run outlives the drop of its root') for $id, $next;
is( sql($node, q{SELECT string_agg(concat(name, after, finalize, state), ' ' ORDER BY name) FROM tasks WHERE name <> 'lone'}),
	'b{}SUSPENDED c{}SUSPENDED d{b,c}STARTED z{}SUSPENDED',
	'which cuts its links and suspends the new roots');
is(sql($node, q{SELECT count(*) FROM task_history('a', result_limit => 3)}), 3, 'and leaves its history');

sql(
	$node, q{
	SELECT take_notes(), alter_task('lone', $$SELECT note(system$task_runtime_info(w || '_TASK_GRAPH_RUN_GROUP_ID'))
												FROM unnest('{LAST_SUCCESSFUL, CURRENT}'::text[]) AS w$$)});
$id = sql($node, q{SELECT graph_run_id FROM task_history('lone')});
$next = run_graph($node, 'lone');
is(sql($node, 'SELECT take_notes()'), "$id $next", 'a task knows this run and the last that succeeded');

$node->stop;
done_testing();
