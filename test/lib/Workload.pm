# Workload.pm
#	Writers that run in the background, and a gate that holds a refresh at a
#	known point.

package Workload;

use strict;
use warnings;

use Carp qw(croak);
use Exporter qw(import);
use File::Temp qw(tempfile);
use IPC::Run;
use PostgreSQL::Test::Utils;

use DynamicTables qw(sql wait_until open_session session_sql close_session);

our @EXPORT_OK = qw(start_writers stop_writers create_gate close_gate await_gate open_gate);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

# Run pgbench until stop_writers, with its own script or with the given one.
sub start_writers
{
	my ($node, $script, @options) = @_;
	my $writers = { node => $node };

	if (defined $script)
	{
		my (undef, $file) = tempfile(DIR => $node->basedir);

		append_to_file($file, $script);
		push @options, '--file', $file;
	}
	$writers->{process} = IPC::Run::start(
		[ qw(pgbench --no-vacuum --time 300), @options, $node->connstr('postgres') ],
		'<', \undef, '>', \$writers->{output}, '2>&1');
	return $writers;
}

# Stop the writers, and return the errors that they met.
sub stop_writers
{
	my ($writers) = @_;

	$writers->{process}->signal('TERM');
	$writers->{process}->finish;
	wait_until($writers->{node},
		q{SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'});
	return join "\n", grep { /error/i } split /\n/, $writers->{output};
}

# Define gate(x), which returns true once the gate is open.
sub create_gate
{
	my ($node) = @_;

	return sql(
		$node, q{
		CREATE FUNCTION gate(bigint) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
		BEGIN
			PERFORM pg_advisory_xact_lock_shared(42);
			RETURN true;
		END $$});
}

sub close_gate
{
	my ($node) = @_;
	my $keeper = open_session($node);

	session_sql($keeper, 'SELECT pg_advisory_lock(42)');
	return $keeper;
}

# Wait until a process stands at the gate, and return its process ID.
sub await_gate
{
	my ($node) = @_;
	my $waiting = q{FROM pg_locks WHERE locktype = 'advisory' AND objid = 42 AND NOT granted};

	wait_until($node, "SELECT count(*) > 0 $waiting");
	return sql($node, "SELECT min(pid) $waiting") || croak 'nothing waits at the gate';
}

sub open_gate
{
	my ($keeper) = @_;

	return close_session($keeper);
}

1;
