-- A transaction reloads a dynamic table only if it has written a source since it last refreshed it.
\set ECHO none
\set schema one_transaction
\i test/lib/regress.psql
\set ECHO all

CREATE PROCEDURE make(name text, query text) LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('CREATE MATERIALIZED VIEW %I WITH (dynamic_tables.target_lag = manual) AS %s', name, query);
END $$;
CREATE FUNCTION loads(VARIADIC names text[]) RETURNS TABLE (name text, actions text, exact boolean) LANGUAGE sql AS $$
	SELECT n, (SELECT string_agg(refresh_action, ' ' ORDER BY refresh_start_time) FROM refresh_history(n)
			   WHERE refresh_action <> 'NO_DATA'), is_exact(n)
	FROM unnest(names) AS n $$;

-- A source that the migration only locks.
CREATE TABLE old AS SELECT generate_series(1, 3) AS id;
BEGIN;
LOCK old;
UPDATE old SET id = 0 WHERE false;
CALL make('a1', 'TABLE old');
CALL make('a2', 'TABLE a1');
CALL make('a3', 'TABLE a2');
COMMIT;
SELECT refreshed('a1');
SELECT * FROM loads('a1', 'a2', 'a3');

-- A source that it creates and fills.
BEGIN;
CREATE TABLE new (id int) PARTITION BY LIST (id);
CREATE TABLE new_rest PARTITION OF new DEFAULT;
INSERT INTO new VALUES (1), (2), (9);
TRUNCATE new;
INSERT INTO new VALUES (1), (2), (3);
DELETE FROM new WHERE id = 3;
CALL make('b1', 'TABLE new');
CALL make('b2', 'TABLE b1');
SELECT refreshed('b1');
CALL make('b3', 'TABLE b2');
COMMIT;
SELECT refreshed('b1');
SELECT * FROM loads('b1', 'b2', 'b3');

-- Each kind of write is noticed, and once.
BEGIN;
INSERT INTO old VALUES (4);
SELECT refreshed('a1');
SELECT refreshed('a1');
UPDATE old SET id = 5 WHERE id = 4;
SELECT refreshed('a1');
DELETE FROM old WHERE id = 5;
SELECT refreshed('a1');
COPY old FROM stdin;
6
\.
SELECT refreshed('a1');
SAVEPOINT s;
INSERT INTO old VALUES (7);
ROLLBACK TO s;
SELECT refreshed('a1');

-- The counts of rows come out as they were, after a rollback and after a truncation.
INSERT INTO old VALUES (7);
SELECT refreshed('a1');
ROLLBACK TO s;
INSERT INTO old VALUES (8);
SELECT refreshed('a1');
TRUNCATE old;
INSERT INTO old VALUES (1);
SELECT refreshed('a1');
TRUNCATE old;
INSERT INTO old VALUES (2);
RELEASE s;
SELECT refreshed('a1');

-- A write that the statistics miss.
SET LOCAL track_counts = off;
INSERT INTO old VALUES (3);
SET LOCAL track_counts = on;
SELECT refreshed('a1');
INSERT INTO old VALUES (4);
COMMIT;
SELECT refreshed('a1');

-- One table's refresh does not hide a write from another on the same source.
BEGIN;
CALL make('c1', 'TABLE old');
INSERT INTO old VALUES (5);
CALL make('c2', 'SELECT id FROM old WHERE id > 2');
SELECT refreshed('c1');
SELECT refreshed('c2');
COMMIT;

-- A rollback takes the count to zero, a table is made, and a write brings the count back.
BEGIN;
SAVEPOINT s;
INSERT INTO old VALUES (6);
SELECT refreshed('c1');
ROLLBACK TO s;
CALL make('d1', 'TABLE old');
INSERT INTO old VALUES (7);
SELECT refreshed('d1');
COMMIT;

SET client_min_messages = warning;
DROP SCHEMA one_transaction CASCADE;
