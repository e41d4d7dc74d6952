# When a row policy begins to apply to a dynamic table's owner, the table
# follows with no write to its source, and health() says so until it is accepted.

use strict;
use warnings;

use DynamicTables qw(:all);
use Test::More;

my $node = start_node('new_policies', q{search_path = 'public, dynamic_tables'});
my $findings = q{SELECT string_agg(object || ': ' || message, ', ') FROM health() WHERE code = 'NEW_POLICY'};

# For each case: its source's owner, what it does first, what makes the policy apply, and what the table reads.
my %cases = (
	enabled => [ 'other', '', 'ALTER TABLE src ENABLE ROW LEVEL SECURITY', 'src' ],
	forced => [ 'author', 'ALTER TABLE src ENABLE ROW LEVEL SECURITY', 'ALTER TABLE src FORCE ROW LEVEL SECURITY', 'src' ],
	bypassed =>
	  [ 'other', 'ALTER TABLE src ENABLE ROW LEVEL SECURITY; ALTER ROLE author BYPASSRLS', 'ALTER ROLE author NOBYPASSRLS', 'src' ],
	given_away => [
		'author', 'ALTER TABLE src ENABLE ROW LEVEL SECURITY',
		'ALTER TABLE src OWNER TO other; GRANT SELECT ON src TO author', 'src'
	],
	membership => [ 'other', 'ALTER TABLE src ENABLE ROW LEVEL SECURITY; GRANT other TO author', 'REVOKE other FROM author', 'src' ],
	under_view => [ 'other', 'ALTER TABLE src ENABLE ROW LEVEL SECURITY', 'ALTER VIEW v OWNER TO author', 'v' ]);

sql($node, 'CREATE ROLE author; CREATE ROLE other');
for my $name (sort keys %cases)
{
	my ($owner, $before, $change, $input) = @{ $cases{$name} };

	sql(
		$node, qq{
		CREATE SCHEMA $name AUTHORIZATION author;
		GRANT USAGE ON SCHEMA $name TO other;
		SET search_path = $name, dynamic_tables;
		CREATE TABLE src AS SELECT generate_series(1, 3) AS id;
		CREATE VIEW v AS TABLE src;
		CREATE POLICY first ON src USING (id = 1);
		ALTER TABLE src OWNER TO $owner;
		GRANT SELECT ON src, v TO author;
		SELECT allow_tracking('src', 'author');
		$before;
		SET ROLE author;
		SELECT create_dynamic_table('total', 'SELECT count(*) FROM $input', '50 ms')});
	is(sql($node, "SELECT concat(count, ($findings)) FROM $name.total"), 3, "$name: all is well at first");

	sql($node, "SET search_path = $name; $change");
	is(sql($node, $findings), "$name.total: row security on $name.src now filters its rows", 'health() names the source');
	becomes($node, "TABLE $name.total", '1', 'the table follows');

	sql($node, sql($node, q{SELECT substring(hint FROM 'Run (.*)') FROM health() WHERE code = 'NEW_POLICY'}));
	is(sql($node, $findings), '', 'the hint ends the warning');
}

sql($node, q{SET ROLE author; SELECT create_dynamic_table('enabled.knowing', 'TABLE enabled.src', 'manual')});
is(sql($node, $findings), '', 'a policy that applied from the start is no problem');
like(
	($node->psql('postgres', q{SET ROLE other; SELECT accept_policies('enabled.total')}))[2],
	qr/must be owner/,
	'only the owner accepts one');

done_testing();
