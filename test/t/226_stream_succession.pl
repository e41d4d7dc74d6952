# A database that has just been copied or restored is at once migrated, copied
# or dumped, before any background process has seen to its streams.  So is one
# that has just been migrated.
#
# Tags: slow

use strict;
use warnings;

use Test::More;

use Copies qw(:all);
use DynamicTables qw(:all);
use PostgreSQL::Test::Utils;

my $node = start_node('succession', 'max_worker_processes = 16');
my $writes = "CALL work(0); CALL work(1);\n" x 10;
my $dump = $node->basedir . '/dump.sql';

# Lines for psql, which make one database from another and connect to it.
sub copy
{
	my ($from, $to) = @_;

	return "\\connect template1\nCREATE DATABASE $to TEMPLATE $from;\n\\connect $to\n";
}

sub restore
{
	my ($from, $to) = @_;

	return "\\! pg_dump --file $dump @{[ '--host ' . $node->host . ' --port ' . $node->port ]} $from\n"
	  . "CREATE DATABASE $to TEMPLATE template0;\n\\connect $to\n\\include $dump\n\\connect $to\n";
}

# Run lines for psql, write in the database where they end, and assert that the streams there lead to their sources.
sub streams_are_whole
{
	my ($lines, $name) = @_;
	my (undef, $output, $errors) = $node->psql(
		'postgres', qq{
		\\out /dev/null
		$lines;
		$writes
		REFRESH MATERIALIZED VIEW totals;
		CALL late.consume();
		\\out
		SELECT coalesce(late.differences(), 'none')});
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	sql($node, 'SET client_min_messages = warning; DROP DATABASE IF EXISTS first; DROP DATABASE IF EXISTS second');
	return is("$errors$output", 'none', $name);
}

create_copies($node, 'late');
sql($node, $writes . 'REFRESH MATERIALIZED VIEW totals');

my @migrations = grep { /ALTER quantity|VIEW placed|TRUNCATE visits|DROP TABLE/ } migrations(1);
my %moves = (copy => \&copy, restore => \&restore);
for my $first (sort keys %moves)
{
	my ($moved, $moved_again) = map { $moves{$first}->(@{$_}) } [qw(postgres first)], [qw(first second)];

	streams_are_whole($moved . $moves{$_}->(qw(first second)), "a $first, then a $_") for sort keys %moves;
	streams_are_whole("$moved$_;\n$moved_again", "a $first before and after " . (/(\w.{1,50})/)[0]) for @migrations;
}

$node->stop;
done_testing();
