# A seeded minute of the fuzzer in test/fuzz.  FUZZ_SECONDS sets another length.

use strict;
use warnings;

use IPC::Run;
use Test::More;

use DynamicTables qw(start_node);

my $node = start_node('fuzz', 'restart_after_crash = on');
my @command = (
	$ENV{PYTHON}, 'test/fuzz', '--dsn', $node->connstr('postgres'),
	'--seed', 1, '--seconds', $ENV{FUZZ_SECONDS} // 60, '--examples', 2);

my $clean = IPC::Run::run(\@command, '>', \my $output, '2>&1');
ok($clean, 'every table equals its query after every batch, incrementally') or diag($output);
note($output);

my ($changing) = $output =~ /(\d+)% changed/;
my ($incremental) = $output =~ /(\d+) INCREMENTAL,/;
cmp_ok($changing, '>=', 60, 'most results changed');
cmp_ok($incremental, '>', 50, 'many refreshes had work to do');

$node->stop;
done_testing();
