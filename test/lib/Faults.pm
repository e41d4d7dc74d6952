# Faults.pm
#	Ways to hurt a test's own server, and to see it recover.

package Faults;

use strict;
use warnings;

use Carp qw(croak);
use Exporter qw(import);
use PostgreSQL::Test::Utils;
use Time::HiRes qw(time usleep);

use DynamicTables qw(sql);

our @EXPORT_OK = qw(await pid_of kill_process kill_postmaster renew_slot error_of refresh_outcome count_in_log);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

# Call a function until it returns something true, and return that.
sub await
{
	my ($what, $function) = @_;
	my $deadline = time + ($ENV{PG_TEST_TIMEOUT_DEFAULT} // 60);

	while (time < $deadline)
	{
		my $result = $function->();

		return $result if $result;
		usleep(20_000);
	}
	croak "timed out waiting for $what";
}

# The ID of a process of the extension's, such as "capture", once there is one.
sub pid_of
{
	my ($node, $kind) = @_;

	return await("the $kind",
		sub { sql($node, "SELECT min(pid) FROM pg_stat_activity WHERE backend_type = 'dynamic_tables $kind'") });
}

# Kill a process of a server with restart_after_crash, and wait for the restart.
# Returns false if it had already gone.
sub kill_process
{
	my ($node, $pid) = @_;
	my $offset = -s $node->logfile;

	kill 'KILL', $pid or return 0;
	await('the restart', sub { slurp_file($node->logfile, $offset) =~ /ready to accept connections/ });
	return 1;
}

# No new server starts until every process of the old one has noticed.
sub kill_postmaster
{
	my ($node) = @_;

	$node->kill9;

	# Where orphans are reaped late or never, these would seem to be in use.
	unlink $node->data_dir . '/postmaster.pid', $node->host . '/.s.PGSQL.' . $node->port . '.lock';
	return await('a new server', sub { $node->start(fail_ok => 1) });
}

# Take the slot from capture, and refresh a table, which waits until there is a new one.
sub renew_slot
{
	my ($node, $table) = @_;
	my $ours = q{FROM pg_replication_slots WHERE plugin = 'dynamic_tables' AND database = current_database()};

	await('the slot to be dropped',
		sub { !error_of($node, "SELECT pg_terminate_backend(active_pid) $ours; SELECT pg_drop_replication_slot(slot_name) $ours") });
	sql($node, "SELECT dynamic_tables.refresh('$table')");
	return;
}

sub error_of
{
	my ($node, $statements) = @_;

	return ($node->psql('postgres', $statements))[2];
}

# Refresh a table, and return the action, any message, and any rows that are wrong.
sub refresh_outcome
{
	my ($node, $table) = @_;

	return sql($node, "SELECT concat_ws(': ', refresh_action, state_message) FROM dynamic_tables.refresh('$table')")
	  . DynamicTables::difference($node, $table);
}

sub count_in_log
{
	my ($node, $pattern, $offset) = @_;

	return scalar(() = slurp_file($node->logfile, $offset) =~ /$pattern/g);
}

1;
