# A migration that does everything in one transaction, before capture has a
# slot, ends exact.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);

my $migration = q{
	CREATE TABLE orders (id int PRIMARY KEY, customer int, amount numeric);
	INSERT INTO orders SELECT i, i % 10, i FROM generate_series(1, 1000) AS i;
	CREATE MATERIALIZED VIEW large WITH (dynamic_tables.target_lag = 'downstream') AS
		SELECT * FROM orders WHERE amount > 100;
	UPDATE orders SET amount = amount + 50 WHERE id % 3 = 0;
	SELECT dynamic_tables.create_dynamic_table('spending',
		'SELECT customer, sum(amount), count(*) FROM large GROUP BY customer', '100 ms',
		refresh_mode => 'incremental');
	DELETE FROM orders WHERE id % 7 = 0;
	SAVEPOINT undone;
	DELETE FROM orders;
	ROLLBACK TO undone;
	INSERT INTO orders VALUES (2000, 99, 500);
};
my %scripts = (
	after_extension => "CREATE EXTENSION dynamic_tables; BEGIN; $migration COMMIT",
	with_extension => "BEGIN; CREATE EXTENSION dynamic_tables; $migration COMMIT",
	repeatable_read =>
	  "CREATE EXTENSION dynamic_tables; BEGIN ISOLATION LEVEL REPEATABLE READ; $migration COMMIT",
	capture_running => qq{
		CREATE EXTENSION dynamic_tables;
		CREATE TABLE earlier (i int);
		SELECT dynamic_tables.create_dynamic_table('earlier_copy', 'TABLE earlier', 'manual');
		INSERT INTO earlier VALUES (1);
		SELECT dynamic_tables.refresh('earlier_copy');
		BEGIN; $migration COMMIT});

my $node = configured_node('migration');
$node->start;

for my $database (sort keys %scripts)
{
	sql($node, "CREATE DATABASE $database");
	sql($node, $scripts{$database}, $database);
	becomes_exact($node, $_, "$database: $_ ends exact", $database) for qw(large spending);

	# A table that was made before the slot may rebuild once.
	sql($node, q{SELECT dynamic_tables.refresh('spending')}, $database);
	my $start = sql($node, 'SELECT now()');
	sql($node, 'UPDATE orders SET amount = 700 WHERE id = 2000', $database);
	becomes($node, 'SELECT sum FROM spending WHERE customer = 99',
		700, "$database: a later write shows", $database);
	is(actions_since($node, $start, $database), 'INCREMENTAL', "$database: incrementally");
	sql($node, "DROP DATABASE $database");
}

# No slot can be made until the extension has committed, but nobody else can write a new table either.
is( sql($node, q{
	BEGIN;
	CREATE EXTENSION dynamic_tables;
	CREATE TABLE t AS SELECT 1 AS i;
	SELECT FROM dynamic_tables.create_dynamic_table('m1', 'TABLE t', 'manual');
	SELECT FROM dynamic_tables.create_dynamic_table('m2', 'TABLE m1', 'manual');
	SELECT count(*) FROM dynamic_tables.refresh_history() WHERE refresh_action <> 'NO_DATA';
	INSERT INTO t VALUES (2);
	SELECT FROM dynamic_tables.create_dynamic_table('m3', 'TABLE m2', 'manual');
	SELECT sum(i) FROM m3;
	COMMIT}),
	"2\n3", "the extension's own transaction loads a table again only after a write");

$node->stop;
done_testing();
