# The type 2 dimension in examples/dimension, kept by its task while several
# sessions write, has each committed version for just the time that it held.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;

use DynamicTables qw(:all);

my $node = start_node('dimension', 'track_commit_timestamp = on');

sql($node, slurp_file('examples/dimension/customers.sql'));

# Each transaction notes the version that it leaves, if any.  The lock orders the transactions on one customer.
sql($node, 'CREATE TABLE versions (step serial, id int, tier text)');
$node->pgbench(
	'--no-vacuum --client 3 --transactions 60',
	0, [qr{processed: 180/180}], [qr/\A\z/], 'writers',
	{
		write => q{
			\set id random(3, 6)
			\set deletes random(0, 3)
			BEGIN;
			SELECT pg_advisory_xact_lock(:id);
			INSERT INTO customers VALUES (:id, 'passing') ON CONFLICT (id) DO UPDATE SET tier = 'passing';
			UPDATE customers SET tier = pg_current_xact_id() WHERE id = :id;
			DELETE FROM customers WHERE id = :id AND :deletes = 0;
			INSERT INTO versions (id, tier) VALUES (:id, (SELECT tier FROM customers WHERE id = :id));
			COMMIT;}
	});
wait_until($node, q{SELECT NOT system$stream_has_data('customer_changes')});

# Two transactions on one customer cannot commit in the same microsecond, since the second waited for the first.
sql($node, q{
	CREATE VIEW expected AS
	SELECT id, tier, valid_from, valid_to
	FROM (SELECT id, tier, pg_xact_commit_timestamp(xmin) AS valid_from,
			  lead(pg_xact_commit_timestamp(xmin)) OVER (PARTITION BY id ORDER BY step) AS valid_to
		  FROM versions) AS steps
	WHERE tier IS NOT NULL
	UNION ALL SELECT id, 'bronze', '-infinity', NULL FROM generate_series(1, 2) AS id});
is(difference($node, '(SELECT id, tier, valid_from, valid_to FROM customer_history)', 'TABLE expected'),
	'', 'the history has every committed version, from its commit to the next');
cmp_ok(sql($node, 'SELECT count(*) FROM customer_history'), '>', 50, 'and there are many');

$node->stop;
done_testing();
