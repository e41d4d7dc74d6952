# Run the files in test/cases, or those that CASES names.  Its README gives
# their format.
#
# Tags: slow

use strict;
use warnings;

use Carp qw(croak);
use File::Basename qw(basename);
use PostgreSQL::Test::Utils;
use Test::More;

use DynamicTables qw(start_node sql);
use Refreshes qw(start_capture);

sub chosen_files
{
	my @files;

	for my $pattern (split ' ', $ENV{CASES} // '*')
	{
		$pattern = 'test/cases/' . basename($pattern) if $pattern !~ m{^/};
		my @found = grep { -f } glob($pattern =~ /[.]sql\z/ ? $pattern : "$pattern.sql");
		@found or croak "no case matches $pattern";
		push @files, @found;
	}
	return @files;
}

sub read_case
{
	my ($file) = @_;
	my ($header, $setup, $query, @steps) = split /^--[ ](?:setup|query|step)\n/mx, slurp_file($file);
	my %header = $header =~ /^-- ([a-z ]+): (.*)$/mg;
	my %case = (setup => $setup, query => $query, steps => \@steps, full => $header{full});

	defined $query or croak "$file has no setup or no query";
	for my $leave (qw(recompute refuse))
	{
		$case{"may_$leave"} = { map { $_ => 1 } split ' ', $header{"may $leave"} // '' };
	}
	return \%case;
}

# Prints "@rows STEP|" and the rows that differ.
sub comparison
{
	my ($case, $step) = @_;

	return qq{
		SELECT '\@rows $step', string_agg(format('%s x %L', weight, left(image, 200)), ', ')
		FROM (SELECT sum(weight), image
			  FROM (SELECT 1, ROW(stored.*)::text FROM case_result AS stored
					UNION ALL
					SELECT -1, ROW(computed.*)::text FROM ($case->{query}) AS computed
				   ) AS sides (weight, image)
			  GROUP BY image HAVING sum(weight) <> 0 LIMIT 10) AS differing (weight, image);
	};
}

sub script
{
	my ($case) = @_;
	my $mode = $case->{full} ? 'auto' : 'incremental';
	my $script = qq{
		SET client_min_messages = warning;
		CREATE SCHEMA this_case;
		SET search_path = this_case;
		$case->{setup}
		SELECT dynamic_tables.create_dynamic_table('case_result', \$case\$$case->{query}\$case\$,
			'manual', refresh_mode => '$mode');
		SELECT '\@mode', refresh_mode FROM dynamic_tables.tables
		WHERE schema_name = 'this_case' AND name = 'case_result';
	} . comparison($case, 0);

	for my $step (1 .. @{ $case->{steps} })
	{
		$script .= "\n\\set ON_ERROR_STOP off\n" if $case->{may_refuse}{$step};
		$script .= $case->{steps}[ $step - 1 ] . qq{
			\\set ON_ERROR_STOP on
			SELECT '\@refresh $step', concat_ws(' ', state, refresh_action, state_message)
			FROM dynamic_tables.refresh('case_result');
		} . comparison($case, $step);
	}
	return $script;
}

# What went wrong in a run of the script, as a list of sentences.
sub faults
{
	my ($case, $output) = @_;
	my %seen = $output =~ /^@([a-z]+(?: \d+)?)[|](.*)$/mg;
	my $mode = $case->{full} ? 'FULL' : 'INCREMENTAL';
	my @faults;

	push @faults, "resolved to $seen{mode}" if uc($seen{mode} // $mode) ne $mode;
	for my $step (0 .. @{ $case->{steps} })
	{
		my ($rows, $refresh) = @seen{ "rows $step", "refresh $step" };
		my $action = $case->{full} || $case->{may_recompute}{$step} ? '\w+' : 'INCREMENTAL|NO_DATA';

		return (@faults, "did not get through step $step") if !defined $rows;
		push @faults, "step $step: $refresh" if $step > 0 && $refresh !~ /^SUCCEEDED (?:$action)/;
		push @faults, "step $step: the table less the query is $rows" if $rows ne '';
	}
	return @faults;
}

# So little memory makes the decoding of a large transaction spill.
my $node = start_node('cases', 'logical_decoding_work_mem = 64kB', 'jit = off',
	'restart_after_crash = on');
start_capture($node);

for my $file (chosen_files())
{
	my $case = read_case($file);
	my ($status, $output, $errors) = $node->psql(
		'postgres', script($case),
		timeout => $PostgreSQL::Test::Utils::timeout_default,
		extra_params => [qw(-v VERBOSITY=verbose)]);
	my @faults = faults($case, $output);

	push @faults, 'an internal error' if $errors =~ /ERROR:\s+XX/;
  SKIP:
	{
		skip 'this PostgreSQL has no ICU', 1 if $errors =~ /ICU is not supported in this build/;
		ok($status == 0 && !@faults, basename($file, '.sql')) or diag(join "\n", @faults, $errors);
	}

	# Status 2 is a lost connection.  Let the server recover for the other cases.
	$node->poll_query_until('postgres', 'SELECT true') if $status == 2;
	sql($node, 'SET client_min_messages = warning; DROP SCHEMA IF EXISTS this_case CASCADE');
}

$node->stop;
done_testing();
