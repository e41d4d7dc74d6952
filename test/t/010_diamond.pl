# Under concurrent writes, every table of a diamond stands at one instant.
# pgbench adds the same amount to four tables in each transaction, so their
# totals agree at any instant and at almost no mixture of instants.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Refreshes qw(start_capture);
use Workload qw(:all);

my $node = start_node('diamond');
start_capture($node);
$node->command_ok([qw(pgbench --initialize --quiet --scale 2 postgres)], 'pgbench makes its tables');

my %inner = (
	account_totals => 'SELECT bid, sum(abalance) AS total FROM pgbench_accounts GROUP BY bid',
	teller_totals => 'SELECT bid, sum(tbalance) AS total FROM pgbench_tellers GROUP BY bid',
	movements => 'SELECT tid, bid, delta FROM pgbench_history WHERE delta <> 0',
	movements_by_teller => 'SELECT tid, sum(delta) AS total FROM movements GROUP BY tid',
	movements_by_branch => 'SELECT bid, sum(delta) AS total FROM movements GROUP BY bid');
for my $name (sort keys %inner)
{
	sql($node, qq{
		CREATE MATERIALIZED VIEW $name
		WITH (dynamic_tables.target_lag = 'downstream', dynamic_tables.refresh_mode = 'incremental')
		AS $inner{$name}});
}

# This one reads a base table as well as dynamic tables.
sql(
	$node, q{
	CREATE MATERIALIZED VIEW totals
	WITH (dynamic_tables.target_lag = '100 ms', dynamic_tables.refresh_mode = 'incremental') AS
	SELECT *
	FROM (SELECT coalesce(sum(total), 0) AS accounts FROM account_totals) AS a,
		 (SELECT coalesce(sum(total), 0) AS tellers FROM teller_totals) AS t,
		 (SELECT coalesce(sum(total), 0) AS by_teller FROM movements_by_teller) AS mt,
		 (SELECT coalesce(sum(total), 0) AS by_branch FROM movements_by_branch) AS mb,
		 (SELECT coalesce(sum(bbalance), 0) AS branches FROM pgbench_branches) AS b});

my $reader = open_session($node);

# Read until the totals have moved so many times, and return the torn readings.
sub torn_readings
{
	my ($moves) = @_;
	my $deadline = time + 50;
	my (%seen, %torn);

	while (keys %seen <= $moves)
	{
		my $reading = session_sql($reader, 'SELECT * FROM totals; DO $$BEGIN PERFORM pg_sleep(0.005); END$$');

		return 'the totals stopped moving' if time > $deadline;
		$seen{$reading} = 1;
		$torn{$reading} = 1 if $reading !~ /\A (-?\d+) (?:[|]\1){4} \z/x;
	}
	return join ', ', sort keys %torn;
}

sub under_load
{
	my ($name, $observe) = @_;
	my $start = sql($node, 'SELECT now()');
	my $writers = start_writers($node, undef, qw(--client 8));

	is($observe->(), '', "$name: a reader never sees unequal totals");
	is(stop_writers($writers), '', "$name: no writer fails");
	becomes(
		$node, 'SELECT accounts FROM totals',
		sql($node, 'SELECT sum(abalance) FROM pgbench_accounts'),
		"$name: the totals catch up");
	becomes_exact($node, $_, "$name: $_ is exact") for sort(keys %inner), 'totals';
	is(actions_since($node, $start), 'INCREMENTAL', "$name: every refresh is incremental");
	return;
}

under_load('synchronous commit', sub { torn_readings(25) });

sql($node, 'ALTER DATABASE postgres SET synchronous_commit = off');
under_load('asynchronous commit', sub { torn_readings(25) });

under_load(
	'open transaction',
	sub {
		my $slow = open_session($node);
		my $present = 'SELECT count(*) FROM movements_by_branch WHERE bid = 0';

		session_sql(
			$slow, q{
			BEGIN;
			INSERT INTO pgbench_accounts (aid, bid, abalance) VALUES (0, 0, 1000);
			INSERT INTO pgbench_history (tid, bid, delta) VALUES (0, 0, 1000)});
		my $torn = torn_readings(10);
		session_sql(
			$slow, q{
			INSERT INTO pgbench_tellers (tid, bid, tbalance) VALUES (0, 0, 1000);
			INSERT INTO pgbench_branches (bid, bbalance) VALUES (0, 1000)});
		$torn .= torn_readings(5);
		is(sql($node, $present), 0, 'its rows do not show while it is open');
		session_sql($slow, 'COMMIT');
		close_session($slow);
		becomes($node, $present, 1, 'its rows show once it commits');
		return $torn . torn_readings(5);
	});

close_session($reader);

$node->stop;
done_testing();
