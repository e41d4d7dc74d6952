# After a restart or a crash, pipelines go on from where they were: no change
# is lost, and none is applied twice.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use PostgreSQL::Test::Utils;
use Refreshes qw(start_capture create_statement);
use Workload qw(:all);

my $node = start_node('restart', 'restart_after_crash = on');
start_capture($node);
create_gate($node);

# Without a key, a change that was applied twice shows as a row too many.
sql(
	$node, q{
	CREATE TABLE events (kind int, amount int);
	CREATE MATERIALIZED VIEW clean
	WITH (dynamic_tables.target_lag = 'downstream', dynamic_tables.refresh_mode = 'incremental') AS
		SELECT kind, amount FROM events WHERE amount > 10;
	CREATE MATERIALIZED VIEW sums
	WITH (dynamic_tables.target_lag = '50 ms', dynamic_tables.refresh_mode = 'incremental') AS
		SELECT kind, count(*), sum(amount) FROM clean WHERE gate(kind) GROUP BY kind;
	} . create_statement('behind', 'SELECT kind, count(*) FROM events GROUP BY kind'));

my $script = q{
	\set kind random(1, 20)
	\set amount random(1, 100)
	INSERT INTO events VALUES (:kind, :amount), (:kind, :amount + 1);
	DELETE FROM events WHERE kind = :kind AND amount = :amount + 2;
};

sub kill_process
{
	my ($pid) = @_;
	my $offset = -s $node->logfile;

	kill 'KILL', $pid;
	$node->wait_for_log(qr/ready to accept connections/, $offset);
	return;
}

# Each is called while writers run and a refresh is under way.
my %interruptions = (
	'a restart' => sub { $node->restart },
	'a crash of the server' => sub { $node->stop('immediate'); $node->start },
	'a crash of a refresh' => sub { kill_process(await_gate($node)) },
	'a crash of capture' =>
	  sub { kill_process(sql($node, 'SELECT active_pid FROM pg_replication_slots')) },);

for my $name (sort keys %interruptions)
{
	my $start = sql($node, 'SELECT now()');
	my $before = sql($node, 'SELECT coalesce(sum(count), 0) FROM sums');
	my $writers = start_writers($node, $script, qw(--client 2 --rate 300));

	wait_until($node, "SELECT sum(count) > $before + 100 FROM sums");
	my $keeper = close_gate($node);
	await_gate($node);
	$interruptions{$name}->();
	stop_writers($writers);
	open_gate($keeper);

	sql($node, 'INSERT INTO events VALUES (0, 50)');
	becomes_exact($node, $_, "after $name, $_ catches up") for qw(clean sums);
	is(actions_since($node, $start) =~ s/(?:FAILED|CANCELLED):.*, //r, 'INCREMENTAL', 'with no rebuild');
}

is(sql($node, q{SELECT refresh_action FROM dynamic_tables.refresh('behind')}),
	'INCREMENTAL', 'a table that waited through all of them is refreshed incrementally');
is_exact($node, 'behind', 'and exactly');

$node->stop;
done_testing();
