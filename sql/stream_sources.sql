-- Streams through DDL on their sources, and their own.
\set ECHO none
\set schema stream_sources
\i test/lib/streams.psql
\set ECHO all
CREATE TABLE events (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE first PARTITION OF events FOR VALUES FROM (0) TO (10);
INSERT INTO events VALUES (1, 'a'), (2, 'b');
SELECT create_stream('s', 'events'), create_stream('appended', 'events', append_only => true);

-- New partitions are followed at once, and an attached one brings its rows.
BEGIN;
CREATE TABLE second PARTITION OF events FOR VALUES FROM (10) TO (20);
INSERT INTO events VALUES (11, 'c');
COMMIT;
CREATE TABLE third (v text, id int PRIMARY KEY);
INSERT INTO third VALUES ('d', 21);
ALTER TABLE events ATTACH PARTITION third FOR VALUES FROM (20) TO (30);
INSERT INTO third VALUES ('e', 22);
UPDATE events SET id = 12 WHERE id = 2;
SELECT consumed('s'), consumed('appended');

-- A partition that goes takes its rows along, but not its pending changes.
INSERT INTO events VALUES (13, 'pending'), (23, 'pending');
UPDATE events SET v = 'changed' WHERE id = 11;
DROP TABLE second;
ALTER TABLE events DETACH PARTITION third;
INSERT INTO third VALUES ('outside', 24);
SELECT consumed('s'), consumed('appended');
CALL wait_until($$identity_of('third') = 'd'$$);
ALTER TABLE events ATTACH PARTITION third FOR VALUES FROM (20) TO (30);
SELECT consumed('s');
ALTER TABLE events DETACH PARTITION third CONCURRENTLY;
TRUNCATE events;
SELECT consumed('s');

-- What cannot be followed is refused.
SELECT refusal('CREATE UNLOGGED TABLE fourth PARTITION OF events FOR VALUES FROM (30) TO (40)');

-- Replacing a stream keeps its grants and the views on it.
GRANT SELECT ON s TO PUBLIC;
CREATE VIEW over_s AS TABLE s;
SELECT create_stream('s', 'events', or_replace => true, comment => 'mended');
INSERT INTO events VALUES (3, 'f');
SELECT shown('over_s'), has_table_privilege('public', 's', 'SELECT'), stale, comment FROM streams WHERE name = 's';
SELECT create_stream('s', 'first', if_not_exists => true);
SELECT refusal($$SELECT drop_stream('s')$$);
SELECT drop_stream('s', cascade => true), drop_stream('s', if_exists => true);
DROP VIEW appended;
CALL wait_until($$identity_of('first') = 'd'$$);

-- Renames, new columns and rewrites leave a stream as it is.  Its columns cannot be taken away.
CREATE TABLE t (id int PRIMARY KEY, v text);
SELECT create_stream('s', 't');
INSERT INTO t VALUES (1, 'a');
ALTER TABLE t RENAME v TO w;
ALTER TABLE t ADD extra serial;
ALTER TABLE t RENAME TO renamed;
ALTER VIEW s RENAME TO s2;
VACUUM FULL renamed;
INSERT INTO renamed VALUES (2, 'b');
CREATE TABLE child () INHERITS (renamed);
INSERT INTO child VALUES (3, 'c');
SELECT source, consumed('s2') FROM streams;
UPDATE renamed SET extra = 0;
ALTER TABLE child NO INHERIT renamed;
SELECT consumed('s2');
DROP TABLE child;
SELECT refusal('ALTER TABLE renamed DROP w');
SELECT create_stream('s2', 'renamed', or_replace => true);
SELECT * FROM s2;

SELECT refusal('ALTER TABLE renamed SET UNLOGGED');
CREATE FUNCTION write_one() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN INSERT INTO renamed VALUES (9); RETURN NULL; END $$;
CREATE TRIGGER write_one BEFORE TRUNCATE ON renamed EXECUTE FUNCTION write_one();
SELECT refusal('TRUNCATE renamed');
DROP TABLE renamed CASCADE;

-- A stream holds the log that a dynamic table has read past, until it is consumed.
CREATE TABLE t (id int);
SELECT create_stream('s', 't'), create_dynamic_table('copy', 'TABLE t', 'manual');
INSERT INTO t VALUES (1);
SELECT refreshed('copy');
SELECT consumers, logged_changes FROM sources WHERE relid = 't'::regclass;
SELECT drop_dynamic_table('copy');
SELECT identity_of('t'), consumed('s');
CALL wait_until($$logged_changes = 0 FROM sources WHERE relid = 't'::regclass$$);
SELECT drop_stream('s');
CALL wait_until($$identity_of('t') = 'd' AND NOT EXISTS (SELECT FROM sources WHERE relid = 't'::regclass)$$);

-- Past its retention, a stream with changes is stale and lets the log go.  An empty one lives on.
CREATE TABLE quiet (id int);
SELECT create_stream('brief', 't', retention => '1 s'), create_stream('idle', 'quiet', retention => '1 s'),
	create_stream('lasting', 'quiet');
SELECT retention, stale_after - now() BETWEEN '13 days 22 hours' AND '14 days 1 hour' AS due FROM streams WHERE name = 'lasting';
INSERT INTO t VALUES (2);
CALL wait_until($$identity_of('t') = 'd'$$);
SELECT name, stale, stale_after < now() AS past FROM streams WHERE name = 'brief';
SELECT refusal('TABLE brief'), refusal('INSERT INTO t SELECT id FROM brief WHERE false') LIKE '%is stale%' AS no_scan;
SELECT stale, shown('idle'), stream_has_data('idle') FROM streams WHERE name = 'idle';
CALL wait_until($$stale_after > now() FROM streams WHERE name = 'idle'$$);

-- Bad calls.
CREATE SEQUENCE numbers;
CREATE TEMPORARY TABLE temporary (id int);
CREATE MATERIALIZED VIEW plain AS TABLE t;
SELECT create_dynamic_table('unloaded', 'TABLE t', 'manual', initialize => 'on_schedule');
SELECT call, refusal('SELECT ' || call)
FROM unnest(ARRAY[$$create_stream('x', 'missing')$$, $$create_stream('x', NULL)$$, $$create_stream('t', 't')$$,
	$$create_stream('t', 'quiet', or_replace => true)$$, $$create_stream('x', 'numbers')$$,
	$$create_stream('x', 'temporary')$$, $$create_stream('pg_temp.x', 't')$$, $$create_stream('x', 'plain')$$,
	$$create_stream('x', 'idle')$$, $$create_stream('x', 'unloaded')$$, $$create_stream('x', 'unloaded', true)$$,
	$$create_stream('x', 't', true, true)$$, $$create_stream('x', 't', retention => '0')$$,
	$$drop_stream('t')$$, $$stream_has_data('missing')$$, '* FROM _stream_rows(1) AS r (i int)']) AS call;

SET client_min_messages = warning;
DROP SCHEMA stream_sources CASCADE;
