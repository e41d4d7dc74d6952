# A scheduled refresh leaves out a manual table, and yet sees it at one instant.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Refreshes qw(start_capture);
use Workload qw(:all);

my $node = start_node('manual_root');
start_capture($node);
create_gate($node);

# The consumer fails if it sees its inputs disagree.
sql(
	$node, q{
	CREATE TABLE events (id serial);
	CREATE MATERIALIZED VIEW root WITH (dynamic_tables.target_lag = 'manual') AS
		SELECT count(*) AS n FROM events;
	CREATE MATERIALIZED VIEW gated WITH (dynamic_tables.target_lag = 'downstream') AS
		SELECT n FROM root WHERE gate(n);
	CREATE MATERIALIZED VIEW diamond WITH (dynamic_tables.target_lag = '50 ms') AS
		SELECT root.n, 1 / (root.n = gated.n)::int AS agrees FROM root, gated});

my $advance = q{INSERT INTO events DEFAULT VALUES; SELECT dynamic_tables.refresh('root')};
my $keeper = close_gate($node);
sql($node, $advance);
await_gate($node);
sql($node, $advance);
open_gate($keeper);

becomes($node, 'SELECT n FROM diamond', '2', 'the consumer follows the manual table');
is(sql($node, 'SELECT state_message FROM dynamic_tables.refresh_history(error_only => true)'),
	'', 'it never saw it at two instants');

$node->stop;
done_testing();
