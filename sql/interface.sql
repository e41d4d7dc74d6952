-- Creating, refreshing, altering, watching and dropping dynamic tables.
\set ECHO none
\set schema interface
\i test/lib/regress.psql
\set ECHO all
CREATE TABLE orders (id int PRIMARY KEY, customer text, amount numeric, note text);
INSERT INTO orders VALUES (1, 'ann', 10), (2, 'ann', 5), (3, 'bob', 7);

CREATE MATERIALIZED VIEW large WITH (dynamic_tables.target_lag = 'Downstream', fillfactor = 90) AS
	SELECT id, customer, amount FROM orders WHERE amount > 6;
SELECT create_dynamic_table('"Totals"', 'SELECT customer, sum(amount) AS total FROM large GROUP BY 1;',
	'manual', comment => 'per customer');
SELECT name, schema_name, target_lag, effective_lag, refresh_mode, refresh_mode_reason, warehouse,
	scheduling_state, state_reason, rows, bytes > 0 AS has_bytes, comment
FROM tables ORDER BY name COLLATE "C";
SELECT reloptions FROM pg_class WHERE oid = 'large'::regclass;
SELECT name, consumers, identity_of(relid) FROM sources ORDER BY name;

-- A refresh takes its ancestors along, to one data timestamp.
INSERT INTO orders VALUES (4, 'bob', 20);
SELECT refreshed('"Totals"');
SELECT count(DISTINCT data_timestamp), count(*) FROM tables;
UPDATE orders SET amount = 1 WHERE id = 1;
REFRESH MATERIALIZED VIEW "Totals";
TABLE "Totals";

-- Neither no change nor one to an unused column is work.
SELECT refreshed('large');
UPDATE orders SET note = 'gift';
SELECT refreshed('large');

-- A transaction's own writes are not in the log, so it recomputes.  What it
-- writes afterwards is picked up by the next refresh, once.
BEGIN;
INSERT INTO orders VALUES (5, 'cy', 30);
SELECT refreshed('large');
INSERT INTO orders VALUES (6, 'cy', 40);
COMMIT;
SELECT refreshed('large');
SELECT refreshed('"Totals"');

-- A refresh that is rolled back has consumed nothing.
DELETE FROM orders WHERE id = 6;
BEGIN;
SELECT refreshed('"Totals"');
ROLLBACK;
SELECT refreshed('"Totals"');
SELECT * FROM verify('"Totals"');

-- verify() finds what a function that lies about being immutable hides.
CREATE TABLE rates AS SELECT 2 AS rate;
CREATE FUNCTION rate() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
	DECLARE rate int; BEGIN EXECUTE 'TABLE ' || 'rates' INTO rate; RETURN rate; END $$;
SELECT create_dynamic_table('scaled', 'SELECT id * rate() AS n FROM orders WHERE id = 1', 'manual');
UPDATE rates SET rate = 3;
SELECT * FROM verify('scaled') ORDER BY 1;
SELECT drop_dynamic_table('scaled');

SELECT name, state, refresh_trigger, refresh_action, rows_inserted, rows_deleted
FROM refresh_history('"Totals"');
SELECT name, refresh_action FROM refresh_history(result_limit => 2);
SELECT DISTINCT name FROM refresh_history(name_prefix => 'interface.la');
SELECT count(*) FROM refresh_history(error_only => true);
SELECT count(*) FROM refresh_history(data_timestamp_start => now());
SELECT count(*) FROM refresh_history('"Totals"',
	data_timestamp_end => (SELECT min(data_timestamp) FROM refresh_history('"Totals"')));
SELECT count(*) > 0 AS has_operators FROM explain('"Totals"') WHERE rule IS NOT NULL;

-- A table in full mode writes only what differs, so its consumers stay incremental.
SELECT alter_dynamic_table('large', refresh_mode => 'FULL');
SELECT refresh_mode, configured_refresh_mode, refresh_mode_reason FROM tables WHERE name = 'large';
INSERT INTO orders VALUES (7, 'dee', 50);
SELECT refreshed('large');
SELECT refreshed('large');
SELECT refreshed('"Totals"');
ALTER MATERIALIZED VIEW large RESET (dynamic_tables.refresh_mode);
SELECT refreshed('large');

-- In auto mode a change to most rows of a large table is recomputed.
CREATE TABLE many AS SELECT generate_series(1, 100000) AS n;
ANALYZE many;
SELECT create_dynamic_table('auto_sum', 'SELECT sum(n) FROM many', 'manual');
SELECT create_dynamic_table('incremental_sum', 'SELECT sum(n) FROM many', 'manual', refresh_mode => 'incremental');
UPDATE many SET n = n + 1;
SELECT refreshed('auto_sum'), refreshed('incremental_sum');
SET client_min_messages = warning;
DROP TABLE many CASCADE;
RESET client_min_messages;

-- The settings that stable functions read are those of the creation.
CREATE TABLE moments (at timestamptz);
SET TimeZone = 'Asia/Tokyo';
SELECT create_dynamic_table('days', $$SELECT to_char(at, 'DD HH24') AS day FROM moments$$, 'manual');
SET TimeZone = 'UTC';
INSERT INTO moments VALUES ('2020-01-01 20:00+00');
SELECT refresh_action FROM refresh('days');
TABLE days;
SHOW TimeZone;
DROP MATERIALIZED VIEW days;

-- Effective lags, and a consumer that pulls a slower table along.
SELECT alter_dynamic_table('"Totals"', target_lag => '2 hours');
SELECT create_dynamic_table('grand', 'SELECT sum(total) FROM "Totals"', '1 hour');
SELECT name, target_lag, extract(epoch FROM effective_lag)::int AS seconds FROM tables ORDER BY name COLLATE "C";

-- Suspension reaches downstream, and resuming leaves alone what was suspended itself.
CREATE VIEW states AS SELECT name, scheduling_state, state_reason FROM tables ORDER BY name COLLATE "C";
SELECT suspend('large');
TABLE states;
SELECT refusal($$SELECT resume('grand')$$);
SELECT suspend('grand');
INSERT INTO orders VALUES (8, 'eve', 60);
SELECT refreshed('grand');
SELECT resume('large');
TABLE states;

SELECT create_dynamic_table('grand', 'SELECT 1', 'manual', if_not_exists => true);
SELECT drop_dynamic_table('absent', if_exists => true);
SELECT refusal($$SELECT drop_dynamic_table('large')$$);
SET client_min_messages = warning;
SELECT drop_dynamic_table('large', cascade => true);
CALL wait_until('NOT EXISTS (TABLE sources)');
SELECT identity_of('orders'), (SELECT count(*) FROM refresh_history()) AS history;
DROP SCHEMA interface CASCADE;
