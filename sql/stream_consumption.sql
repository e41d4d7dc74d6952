-- Which statements consume a stream, and what a transaction sees.
\set ECHO none
\set schema stream_consumption
\i test/lib/streams.psql
\set ECHO all
CREATE TABLE t (id serial PRIMARY KEY);
CREATE TABLE sink (id int);
SELECT create_stream('s', 't');
CREATE VIEW over_s AS SELECT id FROM s;
PREPARE prepared_select AS SELECT id FROM s;
PREPARE prepared_insert AS INSERT INTO sink SELECT id FROM s;
CREATE FUNCTION in_plpgsql() RETURNS void LANGUAGE plpgsql AS $$ BEGIN INSERT INTO sink SELECT id FROM s; END $$;
CREATE FUNCTION in_sql() RETURNS void LANGUAGE sql AS $$ INSERT INTO sink SELECT id FROM s $$;
CREATE FUNCTION inlined() RETURNS SETOF int LANGUAGE sql STABLE AS $$ SELECT id FROM s $$;

-- Add a row, run a statement, and say what became of the row.  Each is a transaction.
CREATE PROCEDURE try(VARIADIC statements text[]) LANGUAGE plpgsql AS $$
DECLARE
	statement text;
BEGIN
	FOREACH statement IN ARRAY statements LOOP
		PERFORM consumed('s');
		INSERT INTO t DEFAULT VALUES;
		COMMIT;
		ASSERT system$stream_has_data('s');
		EXECUTE statement;
		COMMIT;
		ASSERT stream_has_data('s') = EXISTS (TABLE s);
		RAISE NOTICE '%: %', CASE WHEN EXISTS (TABLE s) THEN 'kept' ELSE 'consumed' END, statement;
		COMMIT;
	END LOOP;
END $$;
SET search_path = stream_consumption, dynamic_tables, public;
CALL try('SELECT * FROM s', 'EXECUTE prepared_select', 'EXPLAIN INSERT INTO sink SELECT id FROM s',
	'EXPLAIN ANALYZE SELECT * FROM s', 'CREATE TABLE no_data AS TABLE s WITH NO DATA',
	$$INSERT INTO sink SELECT 0 WHERE stream_has_data('s') AND 's'::regclass = 0$$,
	'DO $$ BEGIN INSERT INTO sink SELECT id FROM s; RAISE division_by_zero; EXCEPTION WHEN division_by_zero THEN END $$');
CALL try('INSERT INTO sink SELECT id FROM s', 'INSERT INTO sink SELECT id FROM s WHERE 0 = 1',
	'INSERT INTO sink SELECT id FROM s LIMIT 0', 'INSERT INTO sink SELECT id FROM s RETURNING id',
	'UPDATE sink SET id = s.id FROM s WHERE false', 'DELETE FROM sink WHERE id IN (SELECT id FROM s)',
	'MERGE INTO sink USING s ON sink.id = s.id WHEN NOT MATCHED THEN INSERT VALUES (s.id)',
	'WITH moved AS (INSERT INTO sink SELECT id FROM s RETURNING id) SELECT count(*) FROM moved',
	'CREATE TABLE made AS TABLE s', 'CREATE TEMPORARY TABLE made_temporary AS TABLE s',
	'CREATE TABLE made_prepared AS EXECUTE prepared_select', 'EXPLAIN ANALYZE INSERT INTO sink SELECT id FROM s',
	'DELETE FROM sink WHERE false AND EXISTS (TABLE s)', 'CREATE TABLE made_empty AS SELECT FROM s, sink WHERE false',
	'INSERT INTO sink TABLE over_s', 'INSERT INTO sink SELECT * FROM inlined()', 'SELECT in_sql()');

-- Cached plans consume each time, and each row arrives once.
TRUNCATE sink;
SET plan_cache_mode = force_generic_plan;
CALL try('EXECUTE prepared_insert', 'EXECUTE prepared_insert', 'SELECT in_plpgsql()', 'SELECT in_plpgsql()');
RESET plan_cache_mode;
SELECT count(*), count(DISTINCT id), max(id) - min(id) AS spread FROM sink;

-- Rollbacks, failures and COPY consume nothing.
INSERT INTO t VALUES (100);
BEGIN; INSERT INTO sink SELECT id FROM s; ROLLBACK;
BEGIN; SAVEPOINT p; INSERT INTO sink SELECT id FROM s; ROLLBACK TO p; COMMIT;
INSERT INTO sink SELECT id / 0 FROM s;
COPY (SELECT id FROM s) TO STDOUT;
SELECT shown('s');

-- A transaction sees the same rows after it has consumed them, and never its own writes.
BEGIN;
INSERT INTO t VALUES (101);
SAVEPOINT p;
SELECT consumed('s');
ROLLBACK TO p;
SELECT consumed('s');
INSERT INTO t VALUES (102);
SELECT consumed('s'), stream_has_data('s');
DECLARE held CURSOR WITH HOLD FOR SELECT id FROM s;
COMMIT;
FETCH ALL FROM held;
CLOSE held;
SELECT consumed('s');

-- One statement consumes several streams, and may feed its own source.
SELECT create_stream('other', 't');
INSERT INTO t VALUES (103);
INSERT INTO t SELECT a.id + b.id FROM s AS a, other AS b, s AS c;
SELECT consumed('s'), consumed('other');

-- A stream begins in the middle of the transaction that makes it.
BEGIN ISOLATION LEVEL REPEATABLE READ;
CREATE TABLE fresh (id int PRIMARY KEY);
INSERT INTO fresh VALUES (1), (2);
SELECT create_stream('plain', 'fresh'), create_stream('seeded', 'fresh', show_initial_rows => true);
UPDATE fresh SET id = 3 WHERE id = 2;
SELECT consumed('plain'), consumed('seeded');
COMMIT;
SELECT shown('plain'), shown('seeded');

-- Looking takes no transaction ID, and works in a read-only transaction.
BEGIN READ ONLY;
SELECT shown('plain'), stream_has_data('plain'), stream_has_data('s'), pg_current_xact_id_if_assigned() IS NULL AS no_xid;
SELECT refusal('INSERT INTO made_temporary TABLE s');
COMMIT;
SELECT refusal('CREATE MATERIALIZED VIEW frozen AS TABLE s');

SET client_min_messages = warning;
DROP SCHEMA stream_consumption CASCADE;
