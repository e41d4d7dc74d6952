-- Streams on views.
\set ECHO none
\set schema stream_views
\i test/lib/streams.psql
\set ECHO all
CREATE TABLE customers (id int PRIMARY KEY, name text, unused int);
CREATE TABLE orders (id int PRIMARY KEY, customer int, amount int);
INSERT INTO customers VALUES (1, 'ann'), (2, 'bob');
INSERT INTO orders VALUES (1, 1, 10), (2, 2, 200);
CREATE VIEW large AS SELECT id, amount * 2 AS doubled FROM orders WHERE amount > 100;
CREATE VIEW named AS SELECT o.id, upper(c.name) AS name, o.amount FROM orders o JOIN customers c ON c.id = o.customer;
CREATE VIEW all_ids AS SELECT id FROM large UNION ALL SELECT -id FROM customers;
CREATE VIEW outer_named AS SELECT o.id, c.name FROM orders o LEFT JOIN customers c ON c.id = o.customer;
SELECT create_stream('of_large', 'large'), create_stream('of_named', 'named'), create_stream('of_all', 'all_ids'),
	create_stream('of_outer', 'outer_named'), create_stream('appended', 'large', append_only => true),
	create_stream('initial', 'named', show_initial_rows => true);

UPDATE orders SET amount = amount + 100;
INSERT INTO orders VALUES (3, 3, 300), (4, 4, 4);
INSERT INTO customers VALUES (3, 'cy');
UPDATE customers SET name = 'bo' WHERE id = 2;
SELECT name, consumed(relid) FROM streams ORDER BY name;
UPDATE customers SET unused = 1;
SELECT shown('of_named');

-- A join does not meet its reader's own writes either.
INSERT INTO orders VALUES (5, 1, 5);
BEGIN;
UPDATE customers SET name = 'al' WHERE id = 1;
SELECT consumed('of_named');
COMMIT;
SELECT consumed('of_named');

-- Renaming changes nothing.
ALTER VIEW large RENAME TO big;
ALTER TABLE orders RENAME amount TO total;
ALTER TABLE orders ADD note text;
UPDATE orders SET total = 0 WHERE id = 3;
SELECT consumed('of_large'), consumed('of_named');

-- The rows that TRUNCATE removes are deletes.
TRUNCATE orders;
SELECT consumed('of_large'), consumed('of_named');

-- What a new definition does to existing rows is a change, also to a consumer that asks first.
INSERT INTO orders VALUES (1, 1, 1);
CREATE VIEW replaced AS SELECT id FROM orders;
SELECT FROM create_stream('of_replaced', 'replaced');
SELECT stream_has_data('of_replaced');
CREATE OR REPLACE VIEW replaced AS SELECT id FROM orders WHERE id > 1;
SELECT stream_has_data('of_replaced'), shown('of_replaced');
DROP VIEW of_replaced, replaced;

-- What would need state is refused by name.
CREATE UNLOGGED TABLE unlogged (id int);
CREATE FUNCTION stream_on(query text, append_only boolean = false) RETURNS text LANGUAGE sql
	RETURN refusal(format($$CREATE VIEW v AS %s; SELECT create_stream('s', 'v', %L)$$, query, append_only));
SELECT query, stream_on(query)
FROM unnest(ARRAY['SELECT customer, count(*) FROM orders GROUP BY 1', 'SELECT DISTINCT customer FROM orders',
	'SELECT id FROM orders ORDER BY total LIMIT 1', 'SELECT rank() OVER (ORDER BY id) FROM orders',
	'SELECT id FROM customers c WHERE EXISTS (SELECT FROM orders WHERE customer = c.id)',
	'SELECT id, now() FROM orders', 'SELECT random() FROM orders',
	'SELECT id FROM orders JOIN unlogged USING (id)', 'SELECT id FROM appended']) AS query;
SELECT stream_on('TABLE named', append_only => true);

SET client_min_messages = warning;
DROP SCHEMA stream_views CASCADE;
