# The log keeps a change until its last consumer has read it, and no longer.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Refreshes qw(start_capture create_statement);

my $node = start_node('trimming');
start_capture($node);

my $query = 'SELECT kind, count(*) FROM events GROUP BY kind';

sub refreshes_incrementally
{
	my ($table, $name) = @_;
	my $action = sql($node, "SELECT refresh_action FROM dynamic_tables.refresh('$table')");

	return is("$action " . difference($node, $table), 'INCREMENTAL ', $name);
}

# Write, let the scheduled table read that, and wait for a round of trimming:
# the one that removes a later change to another source.
sub write_and_trim
{
	sql($node, 'INSERT INTO events SELECT i % 10 FROM generate_series(1, 1000) AS i');
	wait_until($node, 'SELECT sum(count) = (SELECT count(*) FROM events) FROM scheduled');

	sql($node, q{SELECT FROM dynamic_tables.refresh('anchor')});
	my $kept = sql($node, log_size_query());
	sql($node, q{INSERT INTO anchor_source VALUES (1); SELECT FROM dynamic_tables.refresh('anchor')});
	wait_until($node, log_size_query() =~ s/tuple_count/tuple_count <= $kept/r);
	return;
}

sql(
	$node, qq{
	CREATE TABLE events (kind int);
	CREATE MATERIALIZED VIEW scheduled WITH (dynamic_tables.target_lag = '50 ms') AS $query});
write_and_trim();
becomes($node, log_size_query(), 0, 'the log empties once its consumer has read it');

sql($node,
	create_statement('lagging', $query) . create_statement('chained', 'SELECT sum(count) FROM scheduled'));
write_and_trim();
cmp_ok(sql($node, log_size_query()), '>', 0, 'it keeps what other consumers have yet to read');
refreshes_incrementally('lagging', 'of a base table');
refreshes_incrementally('chained', 'and of a dynamic table');
becomes($node, log_size_query(), 0, 'until they have');
sql($node, 'DROP MATERIALIZED VIEW lagging, chained');

my $creator = open_session($node);
session_sql($creator, 'BEGIN; ' . create_statement('uncommitted', $query));
sql($node, 'INSERT INTO events VALUES (1)');
becomes_exact($node, 'scheduled', 'a consumer that is being created holds up no other');
write_and_trim();
session_sql($creator, 'COMMIT');
close_session($creator);
refreshes_incrementally('uncommitted', 'and finds the changes that came before its commit');

sql($node, 'INSERT INTO events VALUES (2)');
becomes_exact($node, 'scheduled', 'one more change is read by one consumer');
sql($node, 'DROP MATERIALIZED VIEW uncommitted');
becomes($node, log_size_query(), 0, 'and goes when the other is dropped');

$node->stop;
done_testing();
