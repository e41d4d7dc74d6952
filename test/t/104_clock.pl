# Rows enter and leave a filter on the clock as time passes, with no write to
# the source and no scan of it, whether or not it has an index.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(start_node sql wait_until is_exact);
use Refreshes qw(start_capture create_statement refresh $FEW_ROWS);

my %conditions = (
	begun => 'at <= now()',
	open_ended => 'at IS NULL OR at > now()',
	not_begun => "at + interval '1 hour' > now() + interval '1 hour'",
	upcoming => "at > now() AND at < now() + interval '1 day'");
my %rows_of_id_0_after = (begun => 1, open_ended => 0, not_begun => 0, upcoming => 0);
my @names = sort keys %conditions;

my $node = start_node('clock', 'jit = off', 'autovacuum = off');
start_capture($node);

sub refreshes_cheaply
{
	my ($table, $outcome, $rows_changed, $name) = @_;
	my $refresh = refresh($node, $table);

	like("$refresh->{outcome} $refresh->{rows_changed}", qr/\A(?:$outcome) $rows_changed\z/, $name);
	cmp_ok($refresh->{rows_read}, '<=', $FEW_ROWS, "$name, with no scan") or diag($refresh->{reads});
	return;
}

# Give the tables a row whose time is about to come.  On a slow machine it may
# come before they have all seen it waiting; then try again with longer.
sub add_imminent_event
{
	my $seconds = 1;

	while (1)
	{
		sql(
			$node, qq{
			DELETE FROM events WHERE id = 0;
			INSERT INTO events VALUES (0, now() + interval '$seconds s')});
		refresh($node, $_) for @names;
		last if sql($node, 'SELECT at > now() FROM events WHERE id = 0') eq 't';
		$seconds *= 2;
	}
	return;
}

for my $index ('', 'CREATE INDEX ON events (at)')
{
	my $how = $index ? 'with an index' : 'without an index';

	# Half are long past, and half far ahead.
	sql(
		$node, qq{
		CREATE TABLE events (id int PRIMARY KEY, at timestamptz);
		INSERT INTO events
		SELECT id, now() + (id % 2 * 2 - 1) * (interval '1 year' + id * interval '1 hour')
		FROM generate_series(1, 20000) AS id;
		$index;
		ANALYZE events});
	sql($node, create_statement($_, "SELECT * FROM events WHERE $conditions{$_}")) for @names;
	sql($node, create_statement('by_date', 'SELECT count(*) FROM events WHERE at >= current_date'));

	refreshes_cheaply($_, 'INCREMENTAL|NO_DATA', 0, "$_, $how: a tick changes nothing")
	  for @names, 'by_date';

	add_imminent_event();
	wait_until($node, 'SELECT at < now() FROM events WHERE id = 0');
	for my $table (@names)
	{
		refreshes_cheaply($table, 'INCREMENTAL', 1, "$table, $how: a row's time comes");
		is(sql($node, "SELECT count(*) FROM $table WHERE id = 0"),
			$rows_of_id_0_after{$table}, "$table, $how: the row has crossed");
		is_exact($node, $table, "$table, $how: exact");
	}
	sql($node, 'SET client_min_messages = warning; DROP TABLE events CASCADE');
}

$node->stop;
done_testing();
