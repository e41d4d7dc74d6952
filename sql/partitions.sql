-- Partitions come and go under dynamic tables and streams, and rows move between them.
\set ECHO none
\set schema partitions
\i test/lib/streams.psql
\set ECHO all
CREATE TABLE events (day int, v int, note text) PARTITION BY LIST (day);
CREATE TABLE day1 PARTITION OF events FOR VALUES IN (1);
CREATE TABLE others PARTITION OF events DEFAULT;
INSERT INTO events VALUES (1, 10);
SELECT FROM create_dynamic_table('daily', 'SELECT day, sum(v), max(length(note)) FROM events GROUP BY day', 'manual');

-- An empty one comes and goes for nothing.
CREATE TABLE day2 PARTITION OF events FOR VALUES IN (2);
CREATE TABLE day3 (note text, gone int, v int, day int);
ALTER TABLE day3 DROP gone;
ALTER TABLE events ATTACH PARTITION day3 FOR VALUES IN (3);
SELECT refreshed('daily');
ALTER TABLE events DETACH PARTITION day3;
DROP TABLE day2;
SELECT refreshed('daily');
CALL wait_until($$identity_of('day3') = 'd'$$);

-- One that is written before the next refresh, or comes with rows, is a change like any other.
CREATE TABLE day2 PARTITION OF events FOR VALUES IN (2);
INSERT INTO events VALUES (2, 20), (2, 21);
INSERT INTO day3 SELECT string_agg(md5(i::text), ''), 30, 3 FROM generate_series(1, 500) AS i;
ALTER TABLE events ATTACH PARTITION day3 FOR VALUES IN (3);
SELECT refreshed('daily');

-- So is a small one that goes, whatever happens to it before and after.
UPDATE events SET v = v + 1;
UPDATE events SET day = 1 WHERE v = 22;
BEGIN;
INSERT INTO events VALUES (3, 35);
ALTER TABLE events DETACH PARTITION day3;
INSERT INTO day3 VALUES ('outside', 36, 3);
TRUNCATE day3;
COMMIT;
ALTER TABLE day3 ALTER v TYPE bigint;
INSERT INTO day3 VALUES ('outside', 37, 3);
DROP TABLE day2;
SELECT refreshed('daily');

-- It may be back before the refresh, but not with another column of the same name.
ALTER TABLE events DETACH PARTITION day1;
UPDATE day1 SET v = v + 100;
ALTER TABLE events ATTACH PARTITION day1 FOR VALUES IN (1, 4);
SELECT refreshed('daily');
ALTER TABLE events DETACH PARTITION day1;
ALTER TABLE day1 DROP v, ADD v int DEFAULT 7;
ALTER TABLE events ATTACH PARTITION day1 FOR VALUES IN (1, 4);
SELECT refreshed('daily');

-- A large one costs a rebuild, as do one that was truncated and one that the refreshing transaction wrote.
CREATE TABLE day5 PARTITION OF events FOR VALUES IN (5);
CREATE TABLE day6 PARTITION OF events FOR VALUES IN (6);
CREATE TABLE day7 PARTITION OF events FOR VALUES IN (7);
INSERT INTO events SELECT 5, i, repeat('x', 1000) FROM generate_series(1, 1200) AS i;
INSERT INTO events VALUES (6, 60), (7, 70);
SELECT refreshed('daily');
DROP TABLE day5;
SELECT refreshed('daily');
TRUNCATE day6;
DROP TABLE day6;
SELECT refreshed('daily');
DROP TABLE others;
SELECT refreshed('daily');
BEGIN;
DELETE FROM day7;
DROP TABLE day7;
SELECT refreshed('daily');
COMMIT;

-- A whole branch, and a table that also reads one of its leaves by name.
CREATE TABLE branch (LIKE events) PARTITION BY LIST (v);
CREATE TABLE leaf1 PARTITION OF branch FOR VALUES IN (1);
CREATE TABLE leaf2 PARTITION OF branch FOR VALUES IN (2);
INSERT INTO branch VALUES (8, 1), (8, 2);
SELECT FROM create_dynamic_table('direct', 'SELECT v FROM leaf1', 'manual'),
	create_dynamic_table('twice', 'SELECT v FROM leaf1 UNION ALL SELECT v FROM events', 'manual') AS t;
ALTER TABLE events ATTACH PARTITION branch FOR VALUES IN (8);
SELECT refreshed('daily'), refreshed('direct'), refreshed('twice');
ALTER TABLE events DETACH PARTITION branch CONCURRENTLY;
SELECT refreshed('daily'), refreshed('direct'), refreshed('twice');
DROP MATERIALIZED VIEW direct, twice, daily;

-- Children by inheritance, of which one has two parents.
CREATE TABLE parent (v int);
CREATE TABLE left_child () INHERITS (parent);
CREATE TABLE right_child () INHERITS (parent);
SELECT FROM create_dynamic_table('family', 'SELECT v FROM parent', 'manual'), create_stream('s', 'parent');
CREATE TABLE grandchild (extra int) INHERITS (left_child);
INSERT INTO grandchild VALUES (1, 0);
ALTER TABLE grandchild INHERIT right_child;
SELECT refreshed('family'), consumed('s');
ALTER TABLE left_child NO INHERIT parent;
SELECT refreshed('family'), consumed('s');
ALTER TABLE right_child NO INHERIT parent;
SELECT refreshed('family'), consumed('s');
DROP VIEW s;

-- An update that moves a row adds none to an append-only stream, unless the row comes from outside its source.
ALTER TABLE events ATTACH PARTITION branch FOR VALUES IN (8);
SELECT FROM create_stream('s', 'events'), create_stream('added', 'events', append_only => true) AS a,
	create_stream('added_to_branch', 'branch', append_only => true) AS b;
BEGIN;
INSERT INTO events VALUES (1, 1, 'new');
UPDATE events SET day = 8 WHERE note = 'new';
UPDATE events SET v = 2 WHERE day = 8 AND note IS NULL AND v = 1;
DELETE FROM events WHERE v = 7;
INSERT INTO events VALUES (8, 2, 'after a delete');
COMMIT;
SELECT consumed('s'), consumed('added'), consumed('added_to_branch');

-- A trigger may discard the moved row, so the insert that follows must still show.
CREATE FUNCTION discard() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN RETURN CASE WHEN NEW.note <> 'new' THEN NEW END; END $$;
CREATE TRIGGER discard BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION discard();
BEGIN;
UPDATE events SET day = 1 WHERE note = 'new';
INSERT INTO events VALUES (1, 3, 'kept');
COMMIT;
SELECT consumed('s'), consumed('added');
DROP TRIGGER discard ON events;
DROP VIEW added_to_branch;

-- A transaction may write a partition, drop it, and go on reading and consuming.
INSERT INTO events VALUES (8, 1, 'pending');
BEGIN;
SELECT shown('s');
INSERT INTO events VALUES (8, 1, 'own');
DROP TABLE leaf1;
SELECT consumed('s');
COMMIT;
SELECT consumed('s'), consumed('added');

-- What is written between a detachment and the next attachment shows as that brings it.
INSERT INTO events VALUES (1, 4, 'before');
BEGIN;
SELECT shown('s');
ALTER TABLE events DETACH PARTITION day1;
INSERT INTO day1 (day, v, note) VALUES (1, 5, 'between');
ALTER TABLE events ATTACH PARTITION day1 FOR VALUES IN (1);
INSERT INTO events VALUES (1, 6, 'after');
SELECT consumed('s');
COMMIT;
SELECT consumed('s');
DROP VIEW s, added;

-- A stream that has nothing to show of a detached partition lets it go unasked.
SELECT FROM create_stream('added', 'events', append_only => true);
ALTER TABLE events DETACH PARTITION day1;
INSERT INTO day1 (day) VALUES (1);
CALL wait_until($$identity_of('day1') = 'd'$$);
SELECT stream_has_data('added'), shown('added');

-- Under a view of several tables, only an empty partition can come and go.
CREATE VIEW united AS SELECT v FROM events UNION ALL SELECT v FROM parent;
CREATE VIEW overlapping AS SELECT v FROM events UNION ALL SELECT v FROM leaf2;
SELECT FROM create_stream('s', 'united'), create_stream('both_ways', 'overlapping') AS b;
CREATE TABLE day9 PARTITION OF events FOR VALUES IN (9);
INSERT INTO events VALUES (9, 90);
SELECT consumed('s');
DELETE FROM day9;
DROP TABLE day9;
SELECT consumed('s');
SELECT refusal('ALTER TABLE events DETACH PARTITION branch');
DROP VIEW both_ways;
ALTER TABLE events DETACH PARTITION branch;

-- A partition keeps the identity that its stream needs.  A cascade may take it only once there is no stream.
CREATE SCHEMA partitions_other;
CREATE TABLE partitions_other.day10 PARTITION OF events FOR VALUES IN (10);
INSERT INTO events VALUES (10, 100);
SELECT FROM create_stream('whole', 'events'), create_dynamic_table('copy', 'TABLE events', 'manual');
ALTER TABLE partitions_other.day10 REPLICA IDENTITY NOTHING;
UPDATE events SET v = 101;
SELECT refreshed('copy'), consumed('whole');
SELECT refusal('DROP SCHEMA partitions_other CASCADE');
SELECT FROM streams, drop_stream(name);
DROP SCHEMA partitions_other CASCADE;
SELECT refreshed('copy');

SET client_min_messages = warning;
DROP SCHEMA partitions CASCADE;
