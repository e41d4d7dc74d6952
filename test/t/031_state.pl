# Operator state is private to a table's owner, and goes when the table goes.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Refreshes qw(start_capture create_statement);
use Workload qw(:all);

my $node = start_node('state', 'autovacuum = off');
start_capture($node);
sql($node, 'CREATE ROLE alice; CREATE ROLE bob; GRANT CREATE ON DATABASE postgres TO alice');

my $stores = q{
	FROM pg_class WHERE relnamespace = 'dynamic_tables_state'::regnamespace AND relkind = 'm'};
my $query = 'SELECT mood, label, sum(amount), max(amount) FROM shop.facts GROUP BY mood, label';

sub count_stores
{
	return sql($node, "SELECT count(*) $stores");
}

# The state has columns of a type and a collation that belong to the user.
sub create_shop
{
	sql(
		$node, q{
		SET ROLE alice;
		CREATE SCHEMA shop;
		CREATE TYPE shop.mood AS ENUM ('good', 'bad');
		CREATE COLLATION shop.plain FROM "C";
		CREATE TABLE shop.facts (mood shop.mood, label text COLLATE shop.plain, amount int);
		INSERT INTO shop.facts VALUES ('good', 'a', 1), ('bad', 'b', 2);
		} . create_statement('shop.sums', $query));
	return sql($node, "SELECT min(oid)::regclass $stores") || BAIL_OUT('the table has no store');
}

sub error_of
{
	my ($role, $statement) = @_;
	my (undef, undef, $errors) = $node->psql('postgres', "SET ROLE $role; $statement");

	return $errors;
}

sub action_after_change
{
	return sql(
		$node, q{
		UPDATE shop.facts SET amount = amount + 1;
		SELECT refresh_action FROM dynamic_tables.refresh('shop.sums')});
}

my $store = create_shop();
is(error_of('alice', "TABLE $store"), '', 'the owner may read a store');
like(error_of('bob', "TABLE $store"), qr/permission denied/, 'others may not');
for my $statement (
	"DELETE FROM $store",
	"DROP MATERIALIZED VIEW $store",
	"REFRESH MATERIALIZED VIEW $store",
	"ALTER MATERIALIZED VIEW $store RENAME TO mine",
	'CREATE TABLE dynamic_tables_state.mine ()')
{
	like(error_of('alice', $statement), qr/permission denied|must be owner|internal state/,
		'the owner may not ' . $statement =~ s/ \Q$store\E//r);
}

is( sql(
		$node, q{
		CREATE PUBLICATION everything FOR ALL TABLES;
		SELECT count(*) FROM pg_publication_tables WHERE schemaname LIKE 'dynamic\_tables%'}),
	0,
	'no derived state is published');
is(action_after_change(), 'INCREMENTAL', 'and a publication of all tables does not stop a refresh');
sql($node, 'DROP PUBLICATION everything');

sql($node, 'BEGIN; DROP MATERIALIZED VIEW shop.sums; ROLLBACK');
sql($node, 'BEGIN; SAVEPOINT undone; DROP MATERIALIZED VIEW shop.sums; ROLLBACK TO undone; COMMIT');
is(action_after_change(), 'INCREMENTAL', 'state outlives a DROP that is rolled back');

sql(
	$node, q{
	GRANT USAGE ON SCHEMA shop TO bob;
	ALTER TABLE shop.facts OWNER TO bob;
	ALTER MATERIALIZED VIEW shop.sums OWNER TO bob});
is(sql($node, "SELECT count(*) $stores AND has_table_privilege('alice', oid, 'SELECT')"),
	0, 'a former owner may read no store');
action_after_change();
is(action_after_change(), 'INCREMENTAL', 'and the new one has state of their own');
is_exact($node, 'shop.sums', 'which is right');
sql($node, 'DROP SCHEMA shop CASCADE');

for my $statement (
	'DROP MATERIALIZED VIEW shop.sums',
	'ALTER MATERIALIZED VIEW shop.sums RESET (dynamic_tables.target_lag)',
	'DROP TABLE shop.facts CASCADE',
	'DROP TYPE shop.mood CASCADE',
	'DROP COLLATION shop.plain CASCADE',
	'DROP SCHEMA shop CASCADE',
	'DROP OWNED BY alice')
{
	create_shop();
	sql($node, $statement);
	is(count_stores(), 0, "$statement leaves no store, and spares the extension");
	sql($node, 'DROP SCHEMA IF EXISTS shop CASCADE');
}
is(error_of('NONE', 'DROP ROLE alice, bob'), '', 'nothing holds on to the roles');

# One table's first load, stopped with its store made, does not hold up another's.
create_gate($node);
sql($node, 'CREATE TABLE numbers AS SELECT generate_series(1, 20000) AS i');
sql($node, create_statement('tiny', 'SELECT i % 2 AS odd, count(*) FROM numbers GROUP BY 1'));
my $keeper = close_gate($node);
my $creator = open_session($node);
session_send($creator, create_statement('held', 'SELECT count(*) FROM numbers WHERE gate(i)'));
await_gate($node);
sql($node, create_statement('large', 'SELECT i, count(*) FROM numbers GROUP BY i'));
is_exact($node, 'large', 'two tables build their state at once');
open_gate($keeper);
session_output($creator);
close_session($creator);

is( sql(
		$node, q{
		SELECT DISTINCT split_part(tablename, '_', 2)::oid::regclass
		FROM pg_stats WHERE schemaname = 'dynamic_tables_state'}),
	'large',
	'only a store that is not tiny starts with statistics');

sql($node, 'DROP EXTENSION dynamic_tables');
is(sql($node, q{SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'dynamic\_tables%'}),
	0, 'DROP EXTENSION leaves no store');

$node->stop;
done_testing();
