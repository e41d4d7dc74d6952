# Run the examples in the manual.  Each page has a database and a session of its
# own, in which its "sql" blocks run in order.  An "output" block holds what
# psql prints for the block before it.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use ModelStub;
use PostgreSQL::Test::Utils;

my $model_url = ModelStub->start->url;
my $node = configured_node('examples');
$node->start;

sub without_padding
{
	my ($text) = @_;

	return $text =~ s/[ ]+$//mgr =~ s/\n+\z//r;
}

for my $page ('README.md', glob 'docs/*.md docs/*/*.md')
{
	my $text = slurp_file($page) =~ s{http://localhost:8080/v1}{$model_url}gr;
	my @blocks = $text =~ /^```(sql|output)\n (.*?) ^```$/msgx;
	my ($script, @expected) = ('');

	next if !@blocks;
	while (my ($language, $block) = splice @blocks, 0, 2)
	{
		if ($language eq 'sql')
		{
			$script .= "$block\n\\echo end of block\n";
			push @expected, undef;
		}
		else
		{
			$expected[-1] = $block;
		}
	}

	sql($node, 'CREATE DATABASE page');
	sql($node, 'CREATE EXTENSION dynamic_tables', 'page') if $script !~ /^CREATE EXTENSION/m;
	my ($status, $output, $errors) =
	  $node->psql('page', "\\pset format aligned\n\\pset tuples_only off\n$script", timeout => 60);
	is($status, 0, "the examples in $page run") or diag($errors);

	my @outputs = split /^end of block\n?/m, $output;
	for my $i (grep { defined $expected[$_] } 0 .. $#expected)
	{
		is(without_padding($outputs[$i] // ''), without_padding($expected[$i]),
			"example @{[ $i + 1 ]} in $page prints what it shows");
	}
	sql($node, 'DROP DATABASE page');
}

$node->stop;
done_testing();
