# A refresh needs no grant on a function that the extension adds to the query,
# in a database whose new functions are closed to PUBLIC.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);

my $node = start_node('default_privileges');

sql($node, 'CREATE DATABASE closed; CREATE ROLE analyst');
$node->safe_psql(
	'closed', q{
	ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
	CREATE EXTENSION dynamic_tables;
	GRANT EXECUTE ON FUNCTION dynamic_tables.row_hash TO analyst;
	GRANT CREATE ON SCHEMA public TO analyst});
my (undef, $rows, $errors) = $node->psql(
	'closed', q{
	SET ROLE analyst;
	CREATE TABLE texts AS SELECT '2020-01-01' AS at;
	CREATE MATERIALIZED VIEW days WITH (dynamic_tables.target_lag = 'manual') AS SELECT at::date - date '2020-01-01' FROM texts;
	INSERT INTO texts VALUES ('2020-01-02');
	REFRESH MATERIALIZED VIEW days;
	SELECT * FROM days ORDER BY 1});
is($rows, "0\n1", 'a table that casts text to a date is refreshed') or diag($errors);

$node->stop;
done_testing();
