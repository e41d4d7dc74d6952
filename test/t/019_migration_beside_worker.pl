# A migration has locked a source, and builds on a dynamic table whose scheduled
# refresh is waiting for that source.  The worker gives way within a moment, so
# the migration must not give itself up as the victim of that deadlock.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);

my $node = start_node('migration_beside_worker');

# An unlogged source makes the table due again and again.
sql(
	$node, q{
	CREATE TABLE orders (amount int);
	CREATE UNLOGGED TABLE rates (rate int);
	INSERT INTO orders VALUES (1), (2);
	INSERT INTO rates VALUES (10);
	SELECT dynamic_tables.create_dynamic_table('converted', 'SELECT amount * rate AS amount FROM orders, rates', '50 ms')});

for my $number (1 .. 5)
{
	my (undef, undef, $errors) = $node->psql(
		'postgres', qq{
		SET statement_timeout = '60s';
		DO \$\$ BEGIN
			ALTER TABLE orders ADD note_$number text;
			WHILE NOT EXISTS (SELECT FROM pg_locks WHERE relation = 'orders'::regclass AND NOT granted
							  AND pid IN (SELECT pid FROM pg_locks WHERE objid = 'converted'::regclass)) LOOP
				PERFORM pg_sleep(0.002);
			END LOOP;
			PERFORM dynamic_tables.create_dynamic_table('total_$number', 'SELECT sum(amount) FROM converted', 'manual');
		END \$\$});

	is($errors, '', "migration $number commits");
}
is(sql($node, 'TABLE total_5'), '30', 'and its table is loaded');

$node->stop;
done_testing();
