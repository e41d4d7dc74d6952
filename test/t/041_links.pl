# Each link in the manual leads to a file of the project, and to a heading there.

use strict;
use warnings;

use File::Basename qw(dirname);
use PostgreSQL::Test::Utils;
use Test::More;

sub prose
{
	my ($page) = @_;

	return slurp_file($page) =~ s/^```.*?^```$//msgr;
}

# The anchors that Markdown viewers make of a page's headings.
sub anchors
{
	my ($page) = @_;

	return map { lc() =~ s/[^\w -]//gr =~ tr/ /-/r } prose($page) =~ /^#+ (.*)/mg;
}

sub leads_somewhere
{
	my ($page, $link) = @_;
	my ($path, $anchor) = split /#/, $link;
	my $target = $path eq '' ? $page : dirname($page) . "/$path";

	return -e $target && (!defined $anchor || grep { $_ eq $anchor } anchors($target));
}

for my $page (glob '*.md docs/*.md docs/*/*.md')
{
	my @links = grep { !m{://} } prose($page) =~ /\]\(([^)]+)\)/g;

	is(join(' ', grep { !leads_somewhere($page, $_) } @links), '', "the links of $page work");
}

done_testing();
