-- Which rows a stream shows.
\set ECHO none
\set schema stream_changes
\i test/lib/streams.psql
\set ECHO all
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t SELECT i, 'old' FROM generate_series(1, 6) AS i;
SELECT create_stream('standard', 't'), create_stream('collapsed', 't', collapse_updates => true),
	create_stream('appended', 't', append_only => true), create_stream('inserted', 't', insert_only => true),
	create_stream('initial', 't', show_initial_rows => true);
SELECT shown('standard'), stream_has_data('standard'), stream_has_data('initial');

-- Changes are net.  Append-only streams have each insert as it was made.
INSERT INTO t VALUES (7, 'new'), (8, 'gone');
UPDATE t SET v = 'newer' WHERE id = 7;
DELETE FROM t WHERE id IN (8, 1);
UPDATE t SET v = 'once' WHERE id = 2;
UPDATE t SET v = 'twice' WHERE id = 2;
UPDATE t SET v = 'away' WHERE id = 3;
UPDATE t SET v = 'old' WHERE id IN (3, 4);
DELETE FROM t WHERE id = 5;
INSERT INTO t VALUES (5, 'again');
UPDATE t SET id = 60 WHERE id = 6;
BEGIN; INSERT INTO t VALUES (9, 'undone'); ROLLBACK;
SELECT name, mode, pending_changes, shown(relid) FROM streams ORDER BY name;

-- The initial rows come alone, and then what has changed since.
SELECT consumed('initial');
SELECT consumed('initial') = shown('standard') AS same_as_standard;
SELECT shown('initial'), stream_has_data('initial');

-- A row keeps its ID through updates and consumptions, and no two share one.
CREATE TABLE ids AS SELECT id, metadata$row_id FROM standard;
UPDATE t SET v = 'later' WHERE id IN (2, 7);
INSERT INTO ids SELECT id, metadata$row_id FROM standard;
SELECT count(*), count(DISTINCT id) AS keys, count(DISTINCT metadata$row_id) AS ids, count(DISTINCT ids) AS pairs FROM ids;

-- TRUNCATE deletes the rows that the consumer knows of.  Pending inserts survive it in an append-only stream.
INSERT INTO t VALUES (10, 'pending');
BEGIN; INSERT INTO t VALUES (11, 'own'); TRUNCATE t, t; INSERT INTO t VALUES (2, 'reloaded'), (60, 'old'); COMMIT;
BEGIN; TRUNCATE t; ROLLBACK;
SELECT consumed('standard'), consumed('appended');
SELECT shown('standard'), stream_has_data('standard');
SELECT create_stream('initial', 't', append_only => true, show_initial_rows => true, or_replace => true);
TRUNCATE t;
SELECT shown('initial');

-- Without a key, the log pairs the sides of an update.  Equal rows share an ID.
CREATE TABLE keyless (a int, b json);
INSERT INTO keyless VALUES (1, '{}'), (1, '{}'), (2, NULL), (3, '3');
SELECT create_stream('loose', 'keyless');
UPDATE keyless SET b = '[]' WHERE ctid = '(0,1)';
UPDATE keyless SET b = '[1]' WHERE b::text = '[]';
UPDATE keyless SET a = 20 WHERE a = 2;
DELETE FROM keyless WHERE a = 20;
INSERT INTO keyless VALUES (4, '4'), (4, '4');
UPDATE keyless SET a = 5 WHERE a = 4;
SELECT shown('loose');
SELECT a, count(*), count(DISTINCT metadata$row_id) AS ids FROM loose GROUP BY a ORDER BY a;

-- Updates of a keyless table are paired past work_mem too, also those of one row in turn.
CREATE TABLE many AS SELECT generate_series(1, 3000) AS i;
SELECT create_stream('spilled', 'many');
UPDATE many SET i = -i;
UPDATE many SET i = i - 10000 WHERE i % 2 = 0;
DELETE FROM many WHERE i % 10 = 0;
SET work_mem = '64kB';
SELECT metadata$action, metadata$isupdate, count(*) FROM spilled GROUP BY 1, 2 ORDER BY 1, 2;
SELECT count(*) FROM spilled AS old JOIN spilled AS new USING (metadata$row_id) WHERE old.i > 0 AND -new.i % 10000 = old.i;
RESET work_mem;

-- A unique index on NOT NULL columns is a key.  Odd names, types and wide values come through.
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE "Odd table" (junk int, "A key" varchar(5) COLLATE "C" NOT NULL UNIQUE, n positive, wide text, tags int[]);
ALTER TABLE "Odd table" DROP junk, ALTER wide SET STORAGE EXTERNAL;
INSERT INTO "Odd table" VALUES ('k', 1, repeat('x', 100000), '{1,2}');
SELECT create_stream('"Odd stream"', '"Odd table"');
DELETE FROM "Odd table";
INSERT INTO "Odd table" VALUES ('k', 1, repeat('x', 100000), '{1,2}');
UPDATE "Odd table" SET n = 2;
SELECT "A key", n, length(wide), tags, metadata$action, metadata$isupdate FROM "Odd stream" ORDER BY n;
SELECT attname, format_type(atttypid, atttypmod), attcollation::regcollation FROM pg_attribute
WHERE attrelid = '"Odd stream"'::regclass ORDER BY attnum;

-- On a dynamic table, the query's key pairs updates, whatever kind of refresh made them.
INSERT INTO t VALUES (1, 'a'), (2, 'a'), (3, 'b');
SELECT create_dynamic_table('counts', 'SELECT v, count(*) FROM t GROUP BY v', 'manual');
SELECT create_stream('of_counts', 'counts');
INSERT INTO t VALUES (4, 'a'), (5, 'c');
SELECT shown('of_counts'), stream_has_data('of_counts');
SELECT refreshed('counts');
SELECT stream_has_data('of_counts'), consumed('of_counts');
TRUNCATE t;
INSERT INTO t VALUES (1, 'b');
BEGIN;
SELECT refreshed('counts');
SELECT consumed('of_counts') AS own_refresh;
COMMIT;
SELECT consumed('of_counts');
SELECT shown('of_counts'), stream_has_data('of_counts');

SET client_min_messages = warning;
DROP SCHEMA stream_changes CASCADE;
