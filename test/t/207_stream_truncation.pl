# A stream keeps its pending changes when a table is truncated, by a statement
# or by a subscription, or gains or loses a partition.  What it cannot follow is refused.

use strict;
use warnings;

use Test::More;

use DynamicTables qw(:all);
use Faults qw(renew_slot);
use Migrating qw(:all);

my $node = start_node('stream_truncation', 'max_worker_processes = 16');
my $publisher = configured_node('publisher', q{shared_preload_libraries = ''});
my $refused = 'stream "\w+" cannot keep its changes';
my $long = q{(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 500) AS i)};

prepare_copies($node);
sql(
	$node, qq{
	CREATE TABLE shops (gone int, id int PRIMARY KEY, name text, unused int);
	ALTER TABLE shops DROP gone;
	CREATE TABLE orders (day int, shop int) PARTITION BY LIST (day);
	CREATE TABLE day1 PARTITION OF orders FOR VALUES IN (1);
	CREATE TABLE day2 (shop int, day int);
	INSERT INTO shops VALUES (1, 'north', 1), (2, $long, 2), (3, NULL, 3);
	INSERT INTO orders VALUES (1, 1), (1, 2), (1, 3);
	INSERT INTO day2 VALUES (1, 2), (2, 2);
	CREATE VIEW placed AS SELECT day, name FROM orders JOIN shops ON shops.id = shop;
	CREATE VIEW united AS SELECT shop FROM orders UNION ALL SELECT id FROM ONLY shops UNION ALL SELECT -id FROM shops;
	SELECT follow('joined', 'placed'), follow('stacked', 'united'), dynamic_tables.create_stream('added', 'united', append_only => true)});

for my $statement (
	q{BEGIN; UPDATE shops SET name = 'pole' WHERE id = 1; TRUNCATE shops; INSERT INTO shops VALUES (1, 'east');
	TRUNCATE shops; INSERT INTO shops VALUES (1, 'west'), (2, 'south'); COMMIT},
	'ALTER TABLE shops ALTER unused TYPE text',
	'ALTER TABLE orders ATTACH PARTITION day2 FOR VALUES IN (2)',
	q{SELECT catch_up('joined'), catch_up('stacked'); ALTER TABLE orders DETACH PARTITION day1},
	'DROP TABLE day2',
	q{ALTER TABLE orders ATTACH PARTITION day1 FOR VALUES IN (1); SELECT catch_up('joined'); TRUNCATE orders, shops})
{
	keeps($node, $statement, 'joined stacked', $statement =~ s/\s+/ /gr);
}
is(shown($node, 'added'), 'I(-1) I(-1) I(-2) I(1) I(1) I(1) I(1) I(2) I(2) I(2) I(3)', 'an append-only stream has every insert');

sql(
	$node, q{
	INSERT INTO shops VALUES (1, 'north');
	INSERT INTO orders VALUES (1, 1);
	CREATE SCHEMA old;
	CREATE TABLE old.day3 PARTITION OF orders FOR VALUES IN (3);
	CREATE VIEW twice AS SELECT shop FROM orders UNION ALL SELECT shop FROM day1;
	SELECT follow('doubled', 'twice');
	CREATE FUNCTION add_shop() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO shops VALUES (9); RETURN NULL; END';
	CREATE TRIGGER add_shop BEFORE TRUNCATE ON orders EXECUTE FUNCTION add_shop()});
refuses($node, 'ALTER TABLE shops SET UNLOGGED', 'joined', qr/$refused.*unlogged/s, 'an unlogged table');
refuses($node, 'CREATE UNLOGGED TABLE day4 PARTITION OF orders FOR VALUES IN (4)', 'joined', qr/$refused.*unlogged/s, 'an unlogged partition');
refuses($node, 'DROP SCHEMA old CASCADE', 'joined', qr/$refused.*Detach the partition/s, 'a partition in a cascade');
refuses($node, 'ALTER TABLE orders DETACH PARTITION day1', 'doubled', qr/$refused.*another way/s, 'a partition that the view also names');
refuses($node, 'TRUNCATE shops, orders', 'joined', qr/$refused.*Use DELETE/s, 'a trigger that writes to a table as it is truncated');
keeps($node, 'DROP TABLE old.day3; DROP SCHEMA old CASCADE; TRUNCATE day1', 'joined stacked doubled', 'the hint for a cascade works');

$publisher->start;
sql(
	$_, q{
	CREATE TABLE items (id int PRIMARY KEY, body text);
	CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY HASH (id);
	CREATE TABLE all_parts PARTITION OF parts FOR VALUES WITH (MODULUS 1, REMAINDER 0)}) for $publisher, $node;
sql(
	$publisher, qq{
	INSERT INTO items VALUES (1, 'one'), (2, $long);
	INSERT INTO parts VALUES (1), (2);
	CREATE PUBLICATION everything FOR ALL TABLES WITH (publish_via_partition_root)});
sql($node, "CREATE SUBSCRIPTION upstream CONNECTION \$\$@{[ $publisher->connstr('postgres') ]}\$\$ PUBLICATION everything WITH (disable_on_error)");
wait_until($node, q{SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel});
sql(
	$node, q{CREATE VIEW both_tables AS SELECT id, body FROM items JOIN parts USING (id);
	SELECT follow('of_items', 'items'), follow('of_both', 'both_tables'), dynamic_tables.create_stream('new_items', 'items', append_only => true),
		dynamic_tables.create_stream('trail', 'items', every_change => true)});

sql($publisher, q{INSERT INTO items VALUES (3, 'three'); BEGIN; UPDATE items SET body = 'uno' WHERE id = 1; TRUNCATE items, parts; COMMIT});
wait_until($node, 'SELECT count(*) = 0 FROM items');
keeps($node, '', 'of_items of_both', 'a TRUNCATE arrives by replication');
sql(
	$publisher, q{INSERT INTO items VALUES (4, 'four'); INSERT INTO parts VALUES (4), (6);
	BEGIN; TRUNCATE items; INSERT INTO items VALUES (5, 'five'); TRUNCATE items; INSERT INTO items VALUES (6, 'six'); COMMIT});
wait_until($node, 'SELECT count(*) = 1 FROM items WHERE id = 6');
keeps($node, '', 'of_items of_both', 'and two in one transaction');
is(shown($node, 'new_items'), 'I(3,three) I(4,four) I(5,five) I(6,six)', 'an append-only stream has every insert of those');
is(sql($node, q{SELECT string_agg(left(metadata$action, 1) || id, ' ' ORDER BY metadata$sequence) FROM trail WHERE id <> 2 AND id <> 3}),
	'D1 I1 D1 I4 D4 I6', 'with every_change, the deletes come in their order');
renew_slot($node, 'anchor');
keeps($node, '', 'of_items of_both joined stacked', 'the streams go on under a new slot');
is(sql($node, 'SELECT subenabled FROM pg_subscription'), 't', 'the subscription has met no error');

# A dump has the rows that TRUNCATE took from a join, and those that a migration saved.
sql(
	$node, q{
	CREATE OR REPLACE VIEW placed AS SELECT day + 1 AS day, name FROM orders JOIN shops ON shops.id = shop;
	INSERT INTO orders VALUES (1, 1);
	TRUNCATE shops;
	CREATE DATABASE restored});
$node->command_ok([ qw(pg_dump --no-subscriptions --file), $node->basedir . '/dump', $node->connstr('postgres') ], 'the streams are dumped');
sql($node, '\i ' . $node->basedir . '/dump', 'restored');
is(sql($node, q{SELECT wrong('joined'), wrong('stacked'), wrong('of_items'), wrong('of_both')}, 'restored'), '0|0|0|0', 'and restored whole');

$node->stop;
$publisher->stop;
done_testing();
