# Each query in test/constructs stays exact, incrementally, until its tables
# are empty.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;

use DynamicTables qw(start_node sql);
use Refreshes qw(start_capture create_statement);

my @queries = slurp_file('test/constructs/queries.sql') =~ /^(?!--)(.+);$/mg;
my @steps = (
	'CALL fill_t(9, 13); DELETE FROM u WHERE id IN (2, 3)',
	'DELETE FROM t WHERE id IN (1, 4, 12); UPDATE u SET tid = tid + 3, n = n + 1 WHERE id > 5',
	q{UPDATE t SET g = g + 1, s = s || 'x' WHERE id % 2 = 1; INSERT INTO u SELECT * FROM u WHERE id < 6},
	'DELETE FROM u',
	'DELETE FROM t');

# Gives a line for a refresh that was not incremental, and one for wrong rows.
sub check_statements
{
	my ($number) = @_;
	my ($stored, $computed) =
	  map { "ARRAY(SELECT whole::text FROM ($_) AS whole ORDER BY 1)" } "TABLE result_$number",
	  $queries[$number];

	return qq{
		SELECT $number, concat_ws(' ', state, refresh_action, state_message)
		FROM dynamic_tables.refresh('result_$number')
		WHERE state <> 'SUCCEEDED' OR refresh_action NOT IN ('INCREMENTAL', 'NO_DATA');
		SELECT $number, format('%s, not %s', stored, computed)
		FROM (SELECT $stored, $computed) AS sides (stored, computed) WHERE stored <> computed;};
}

my $node = start_node('constructs', 'jit = off');
my $script = slurp_file('test/constructs/setup.sql');

# A server without ICU runs the same queries under a plain collation.
if (!sql($node, q{SELECT count(*) FROM pg_collation WHERE collname = 'und-x-icu'}))
{
	$script =~ s/[(]provider = icu, .*[)]/FROM "C"/;
	s/"und-x-icu"/"POSIX"/ for @queries;
}

my $checks = join '', map { check_statements($_) } 0 .. $#queries;
my %faults;

start_capture($node);
$script .= create_statement("result_$_", $queries[$_]) for 0 .. $#queries;
$script .= join '', $checks, map { "$_;\n$checks" } @steps;
for my $line (split /\n/, sql($node, $script))
{
	push @{ $faults{$1} }, $2 if $line =~ /\A(\d+)[|](.*)/;
}
is_deeply($faults{$_} // [], [], $queries[$_]) for 0 .. $#queries;

$node->stop;
done_testing();
