# Fuzzer.pm
#	Run test/fuzz against a test's server, with the seed that scripts/check chose.

package Fuzzer;

use strict;
use warnings;

use Exporter qw(import);
use IPC::Run;
use Test::More;

our @EXPORT_OK = qw(run_fuzzer);

# Returns whether the fuzzer found nothing wrong, and its output.  That is also
# shown line by line, so the seed and the progress of a long run can be seen.
sub run_fuzzer
{
	my ($node, @arguments) = @_;
	my $seed = $ENV{FUZZ_SEED} // int rand 1e9;
	my $output = '';
	my $show = sub {
		my ($line) = @_;

		$output .= $line;
		diag($line);
	};
	my @command = ($ENV{PYTHON}, 'test/fuzz', '--dsn', $node->connstr('postgres'), '--seed', $seed, @arguments);

	local $ENV{PYTHONUNBUFFERED} = 1;
	my $clean = IPC::Run::run(\@command, '>', IPC::Run::new_chunker, $show, '2>&1');

	diag("FUZZ_SEED=$seed chooses the same rounds again") if !$clean;
	return ($clean, $output);
}

1;
