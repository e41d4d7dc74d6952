# The MAINTAIN privilege refreshes a dynamic table as it does a plain
# materialized view, and shows no row that its holder may not read.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);

my $node = start_node('maintain');
plan skip_all => 'MAINTAIN came with PostgreSQL 17' if sql($node, 'SHOW server_version_num') < 170_000;

sql(
	$node, q{
	CREATE ROLE granted;
	CREATE ROLE member IN ROLE pg_maintain;
	CREATE ROLE stranger;
	CREATE TABLE notes (body text);
	CREATE MATERIALIZED VIEW numbers AS SELECT body::int FROM notes;
	CREATE INDEX numbers_body ON numbers (body);
	GRANT MAINTAIN ON numbers TO granted;
	ALTER MATERIALIZED VIEW numbers SET (dynamic_tables.target_lag = 'manual')});

# All that a role is told when it runs a statement.
sub told
{
	my ($role, $statement) = @_;
	my (undef, $output, $errors) = $node->psql('postgres', "SET ROLE $role; $statement");

	return $output . $errors;
}

my @refreshes = (
	'REFRESH MATERIALIZED VIEW numbers',
	q{SELECT FROM dynamic_tables.refresh('numbers')},
	q{SELECT FROM dynamic_tables.refresh('numbers', recompute => true)},
	'CLUSTER numbers USING numbers_body; REINDEX TABLE numbers; REFRESH MATERIALIZED VIEW CONCURRENTLY numbers');
for my $role (qw(granted member))
{
	for my $statement (@refreshes)
	{
		sql($node, q{INSERT INTO notes VALUES ('1')});
		is(told($role, $statement) . difference($node, 'numbers'), '', "$role: $statement");
	}
}
like(told('stranger', $_), qr/must be owner/, "a stranger is refused: $_") for @refreshes[ 0 .. 2 ];
like(told('granted', q{SELECT dynamic_tables.verify('numbers')}), qr/must be owner/, 'verify() is for the owner');

sql($node, q{INSERT INTO notes VALUES ('a secret')});
for my $statement (@refreshes[ 0 .. 2 ])
{
	my $error = told('granted', $statement);

	like($error, qr/the refresh of dynamic table "numbers" failed/, "a failure is reported: $statement");
	unlike($error, qr/secret/, 'without the row');
}
like(told('NONE', $refreshes[0]), qr/a secret/, 'which the owner is shown');

$node->stop;
done_testing();
