-- Adopting a materialized view, giving it back, and replacing a query.
\set ECHO none
\set schema redefine
\i test/lib/regress.psql
\set ECHO all
CREATE TABLE items (id int PRIMARY KEY, kind text, price int);
INSERT INTO items VALUES (1, 'a', 1), (2, 'b', 2);
CREATE MATERIALIZED VIEW prices AS SELECT id, price FROM items;
CREATE UNIQUE INDEX prices_id ON prices (id);
CREATE VIEW cheap AS SELECT id FROM prices WHERE price < 3;
GRANT SELECT ON prices TO PUBLIC;
SELECT 'prices'::regclass::oid AS original \gset

-- Adoption brings stale contents up to date by writing only what differs.
UPDATE items SET price = 5 WHERE id = 2;
ALTER MATERIALIZED VIEW prices SET (dynamic_tables.target_lag = 'manual', fillfactor = 80);
SELECT refresh_trigger, refresh_action, rows_inserted, rows_deleted FROM refresh_history('prices');
SELECT rows FROM tables;
INSERT INTO items VALUES (3, 'a', 3);
SELECT refreshed('prices');
SELECT create_dynamic_table('total', 'SELECT sum(price) FROM prices', 'manual');

-- Replacing a query by the same one does nothing.
SELECT count(*) AS entries FROM refresh_history('prices') \gset
SELECT create_dynamic_table('prices', 'select ID,  price from redefine.items', 'manual', or_replace => true);
SELECT count(*) - :entries AS new_entries FROM refresh_history('prices');
SELECT create_dynamic_table('prices', 'SELECT id, price FROM items', '1 day', or_replace => true);
SELECT target_lag, (SELECT count(*) - :entries FROM refresh_history('prices')) AS new_entries
FROM tables WHERE name = 'prices';

-- Another query, with a further column, keeps the relation and all that hangs on it.
SELECT create_dynamic_table('prices', $$SELECT id, price * 2 AS price, repeat(kind, 9000) AS label FROM items$$,
	'manual', or_replace => true);
SELECT 'prices'::regclass::oid = :original AS same_relation, is_exact('prices'),
	to_regclass('prices_id') IS NOT NULL AS has_index, has_table_privilege('public', 'prices', 'SELECT') AS has_grant;
TABLE cheap;
SELECT is_exact('total') FROM refresh('total');
UPDATE items SET kind = 'c', price = 9 WHERE id = 1;
SELECT refreshed('prices'), refreshed('total');

-- A replacement that fails leaves the old query.
SELECT refusal($$SELECT create_dynamic_table('prices', 'SELECT id, price / 0 AS price, kind AS label FROM items',
	'manual', or_replace => true)$$);
SELECT refusal($$SELECT create_dynamic_table('prices', 'SELECT id, price, kind AS label, 1 AS id FROM items',
	'manual', or_replace => true)$$);
SELECT refreshed('prices');

-- Without the old columns it is another relation, which dependents prevent.
SELECT refusal($$SELECT create_dynamic_table('prices', 'SELECT kind FROM items', 'manual', or_replace => true)$$);
SELECT create_dynamic_table('total', 'SELECT max(price) FROM prices', 'manual', or_replace => true);
TABLE total;

-- Plain again, it keeps its rows and the user's index, and its consumer stays right.
ALTER MATERIALIZED VIEW prices RESET (dynamic_tables.target_lag);
SELECT name FROM tables;
SELECT indexrelid::regclass FROM pg_index WHERE indrelid = 'prices'::regclass;
CALL wait_until($$identity_of('items') = 'd'$$);
UPDATE items SET price = 50 WHERE id = 3;
REFRESH MATERIALIZED VIEW prices;
SELECT is_exact('total') FROM refresh('total');

-- And dynamic once more.
ALTER TABLE prices SET (dynamic_tables.target_lag = 'manual');
SELECT refreshed('total');
DELETE FROM items WHERE id = 3;
SELECT refreshed('total');

SET client_min_messages = warning;
DROP SCHEMA redefine CASCADE;
