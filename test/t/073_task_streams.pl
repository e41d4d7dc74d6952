# A stream, a triggered task and a MERGE keep a copy equal to its source under
# pgbench, across a crash.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Refreshes qw(start_capture);
use Tasks qw(:all);
use Workload qw(:all);

my $node = start_task_node('triggered');
start_capture($node);

sql(
	$node, q{
	CREATE TABLE accounts (id int PRIMARY KEY, balance int);
	CREATE TABLE copy (LIKE accounts INCLUDING ALL);
	SELECT create_stream('changes', 'accounts', collapse_updates => true);
	SELECT create_task('sync', $$
		MERGE INTO copy USING changes AS c ON c.id = copy.id
		WHEN MATCHED AND c.metadata$action = 'DELETE' THEN DELETE
		WHEN MATCHED THEN UPDATE SET balance = c.balance
		WHEN NOT MATCHED AND c.metadata$action <> 'DELETE' THEN INSERT VALUES (c.id, c.balance);
		SELECT gate(0)$$, condition => $$system$stream_has_data('changes')$$);
	SELECT create_task('tidy', 'SELECT', finalize => 'sync');
	SELECT resume_task('sync', with_dependents => true)});

my $differences = 'SELECT count(*) FROM ((TABLE accounts EXCEPT TABLE copy) UNION ALL (TABLE copy EXCEPT TABLE accounts)) AS d';
my $is_idle = q{SELECT count(*) = 0 FROM task_graph_runs WHERE completed_time IS NULL};

# The least of a few, since a busy machine can hold up any one.
my @delays;
for my $id (1 .. 3)
{
	my $written = sql($node, "INSERT INTO accounts VALUES ($id, 0) RETURNING now()");

	wait_until($node, "SELECT count(*) = $id FROM copy");
	wait_until($node, $is_idle);
	push @delays, sql($node, "SELECT extract(epoch FROM max(query_start_time) - '$written') FROM task_history('sync')");
}
note "started after @delays seconds";
cmp_ok(scalar(grep { $_ < 1 } @delays), '>=', 2, 'a triggered task starts within a second of the commit');
is(sql($node, q{SELECT count(*), min(scheduled_from), min(state), max(state) FROM task_history('sync')}),
	'3|TRIGGER|SUCCEEDED|SUCCEEDED', 'and only when there are changes');

my $script = q{
	\set id random(1, 500)
	\set other random(1, 500)
	INSERT INTO accounts VALUES (:id, 1) ON CONFLICT (id) DO UPDATE SET balance = accounts.balance + 1;
	DELETE FROM accounts WHERE id = :other AND balance % 3 = 0;
};
my $writers = start_writers($node, $script, qw(--client 4 --rate 400));
wait_until($node, 'SELECT count(*) > 200 FROM copy');

# The run has consumed the stream when it stands at the gate.
my $keeper = close_gate($node);
await_gate($node);
my $cut_off = sql($node, q{SELECT graph_run_id FROM task_history('sync') WHERE state = 'EXECUTING'});
$node->stop('immediate');
$node->start;
stop_writers($writers);
open_gate($keeper);

await_graph($node, $cut_off);
is(runs_of($node, $cut_off), 'sync:1:FAILED tidy:1:SUCCEEDED', 'a run that a crash cuts off ends as failed, and is finalized');
becomes($node, $differences, 0, 'and its changes come again');

$writers = start_writers($node, $script, qw(--client 4 --rate 400));
my $total = sql($node, 'SELECT sum(balance) FROM copy');
wait_until($node, "SELECT sum(balance) > $total + 200 FROM copy");
is(stop_writers($writers), '', 'writers meet no error');
becomes($node, $differences, 0, 'the copy equals its source');
is(sql($node, q{SELECT count(*) FROM task_history(error_only => true)}), 1, 'no other run failed');

# A body that leaves its stream as it is would otherwise run without pause.
my $since = sql($node,
	q{SELECT alter_task('sync', 'SELECT', minimum_trigger_interval => '700 ms') \gset
	INSERT INTO accounts VALUES (0, 0) RETURNING now()});
wait_until($node, "SELECT count(*) >= 3 FROM task_history('sync', '$since')");
is( sql(
		$node, qq{
		SELECT min(gap) >= '700 ms' FROM (
			SELECT scheduled_time - lag(scheduled_time) OVER (ORDER BY run_id) AS gap FROM task_history('sync', '$since')) AS runs}),
	't',
	'minimum_trigger_interval spaces the runs');

sql($node, q{SELECT alter_task('sync', condition => $$stream_has_data('misspelt')$$)});
becomes($node, q{SELECT error_message FROM task_history('sync', error_only => true, result_limit => 1)},
	'stream "misspelt" does not exist', 'a condition on a missing stream fails where it is seen');

sql(
	$node, q{
	SELECT drop_task('sync');
	CREATE VIEW rich AS SELECT id FROM copy WHERE balance > 5;
	SELECT create_stream('newly_rich', 'rich');
	SELECT create_task('greet', 'TABLE newly_rich', condition => $$stream_has_data('newly_rich')$$), resume_task('greet');
	CREATE OR REPLACE VIEW rich AS SELECT id FROM accounts});
becomes($node, q{SELECT count(*) > 0 FROM task_history('greet') WHERE state = 'SUCCEEDED'},
	't', q{replacing a stream's view by one with other rows starts its task});
sql(
	$node, q{
	SELECT drop_task('greet');
	CREATE FUNCTION code(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1;
	CREATE VIEW coded AS SELECT code(id) FROM accounts;
	SELECT create_stream('new_codes', 'coded');
	SELECT create_task('recode', 'TABLE new_codes', condition => $$stream_has_data('new_codes')$$), resume_task('recode')});
sql($node, 'CREATE OR REPLACE FUNCTION code(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN -$1');
becomes($node, q{SELECT count(*) > 0 FROM task_history('recode') WHERE state = 'SUCCEEDED'}, 't', 'as does replacing a function');

$node->stop;
done_testing();
