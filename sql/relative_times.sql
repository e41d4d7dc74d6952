-- Text such as 'now' that a query turns into a time moves with the clock.
\set ECHO none
\set schema relative_times
\i test/lib/regress.psql
\set ECHO all
CREATE TABLE events (id int PRIMARY KEY, at timestamptz);
INSERT INTO events VALUES (1, now() + interval '1 second'), (2, now() + interval '1 day');

-- In the query, it is a clock like now().
SELECT create_dynamic_table('coming', $$SELECT id FROM events WHERE at > ('now'::text)::timestamptz$$, '100 ms',
	refresh_mode => 'incremental');
SELECT count(*) FROM explain('coming') WHERE operator ~ 'Clock';
CALL wait_until('array(TABLE coming) = ''{2}''');
DELETE FROM events;
CALL wait_until('NOT EXISTS (TABLE coming)');
DROP MATERIALIZED VIEW coming;

-- In the data, it has the table recomputed for as long as it is there.
CREATE DOMAIN moment AS timestamptz;
CREATE TYPE stamped AS (at timestamptz);
CREATE TABLE texts (id int PRIMARY KEY, at text);
INSERT INTO texts VALUES (1, '2020-01-01');
CREATE TABLE forms (name text, value text, mode text DEFAULT 'incremental');
INSERT INTO forms VALUES
	('plain', 'at::timestamptz'),
	('grouped', 'max(at::varchar::moment)'),
	('in_array', 'ARRAY[at]::timestamptz[]'),
	('in_range', $$('[' || at || ',)')::tstzrange$$),
	('in_row', $$('(' || at || ')')::stamped$$),
	('by_input', 'timestamptz_in(at::cstring, 0, -1)'),
	('from_json', $$jsonb_populate_record(NULL::stamped, jsonb_build_object('at', at, 'note', 'buy now'))$$),
	('from_record', $$(SELECT r.at FROM json_to_record(json_build_object('at', at)) AS r (at timestamptz))$$);
INSERT INTO forms VALUES ('in_full', 'at::timestamptz', 'full');
SELECT count(create_dynamic_table(name, format('SELECT %s AS value FROM texts', value), 'manual', refresh_mode => mode))
FROM forms;
CREATE VIEW outcomes AS SELECT name, refreshed(name) FROM forms;

INSERT INTO texts VALUES (2, '2021-01-01');
TABLE outcomes;
INSERT INTO texts VALUES (3, ' Now');
TABLE outcomes;
TABLE outcomes;
SELECT count(*) FROM verify('plain');
DELETE FROM texts WHERE id = 3;
TABLE outcomes;
INSERT INTO texts VALUES (4, '2022-01-01');
TABLE outcomes;
SELECT DISTINCT refreshed FROM outcomes;

-- The scheduler keeps up with it too, and with words that the query puts together.
INSERT INTO texts VALUES (5, 'now');
SELECT create_dynamic_table('latest', 'SELECT max(at::timestamptz) FROM texts', '100 ms');
SELECT now() AS started \gset
CALL wait_until(format('(TABLE latest) > %L', :'started'));
SELECT create_dynamic_table('built', $$SELECT ('tomor' || 'row 10:00')::timestamp FROM texts$$, 'manual');
SELECT refreshed('built');

SET client_min_messages = warning;
DROP SCHEMA relative_times CASCADE;
