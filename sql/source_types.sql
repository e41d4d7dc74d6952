-- Changes to the types, functions and rules around a source.
\set ECHO none
\set schema source_types
\i test/lib/streams.psql
\set ECHO all
CREATE TYPE level AS ENUM ('low', 'high');
CREATE TABLE alerts (id int PRIMARY KEY, level level);
INSERT INTO alerts VALUES (1, 'low');
CREATE VIEW labelled AS SELECT id, level::text FROM alerts;
SELECT FROM create_dynamic_table('labels', 'TABLE labelled', 'manual'),
	create_dynamic_table('choices', 'SELECT enum_range(level) FROM alerts', 'manual') AS c,
	create_stream('on_view', 'labelled'), create_stream('on_table', 'alerts') AS t;

-- A new label matters only to a query that lists the labels.
ALTER TYPE level ADD VALUE 'middle' BEFORE 'high';
ALTER TYPE level ADD VALUE 'extreme';
SELECT refreshed('labels'), refreshed('choices');
INSERT INTO alerts VALUES (2, 'middle');
SELECT refreshed('labels'), consumed('on_view');

-- A renamed one matters to all that have it as text, even if it is new.
ALTER TYPE level RENAME VALUE 'middle' TO 'medium';
SELECT refreshed('labels'), consumed('on_table');
SELECT shown('on_view');
DROP VIEW on_view;

-- Functions are followed through bodies that are strings, by the path that these run under.
CREATE SCHEMA source_types_other;
CREATE FUNCTION source_types_other."Inner most"(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 + 1';
CREATE FUNCTION middle(int) RETURNS int IMMUTABLE LANGUAGE sql SET search_path = source_types_other
	AS 'SELECT /* 1" */ "Inner most" ($1)';
CREATE FUNCTION outermost(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN RETURN CASE WHEN n < 0 THEN source_types.outermost(-n) ELSE MIDDLE(n) END; END $$;
SELECT FROM create_dynamic_table('called', 'SELECT outermost(id) FROM alerts', 'manual');
CREATE FUNCTION source_types_other.middle(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 0';
SELECT refreshed('called');
CREATE OR REPLACE FUNCTION source_types_other."Inner most"(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 + 10';
SELECT refreshed('called');

-- A replaced query may add a column whose domain allows no NULL.
CREATE DOMAIN code AS varchar(5) NOT NULL DEFAULT 'none' CHECK (VALUE IS NOT NULL);
SELECT FROM create_dynamic_table('coded', 'SELECT id FROM alerts', 'manual');
SELECT FROM create_dynamic_table('coded', 'SELECT id, id::text::code AS code FROM alerts', 'manual', or_replace => true);
INSERT INTO alerts VALUES (3, 'low');
SELECT refreshed('coded');
SELECT *, pg_typeof(code) FROM coded ORDER BY id;

-- Sources are renamed and moved with changes pending.
INSERT INTO alerts VALUES (4, 'low');
ALTER TABLE alerts RENAME id TO number;
ALTER TABLE alerts SET SCHEMA source_types_other;
ALTER TABLE source_types_other.alerts RENAME TO warnings;
INSERT INTO source_types_other.warnings VALUES (5, 'low');
SELECT refreshed('coded'), shown('on_table');

-- A column that is in use cannot be dropped or given another type.
SELECT refusal('ALTER TABLE source_types_other.warnings ALTER number TYPE bigint');
SELECT substring(refusal('ALTER TABLE source_types_other.warnings DROP number') FROM 'hint.*');

-- Unused columns come and go under a join, even by a rewrite, and a table moves to another tablespace.
CREATE TABLE people (id int PRIMARY KEY, unused level, name text);
CREATE TABLE pets (id int, pet text);
CREATE VIEW owned AS SELECT name, pet FROM people JOIN pets USING (id);
SELECT FROM create_dynamic_table('owners', 'TABLE owned', 'manual'), create_stream('adoptions', 'owned');
INSERT INTO people VALUES (1, 'low', 'Ann');
ALTER TABLE people DROP unused;
ALTER TABLE people ADD number serial;
SET allow_in_place_tablespaces = on;
CREATE TABLESPACE regress_source_types LOCATION '';
ALTER TABLE pets SET TABLESPACE regress_source_types;
INSERT INTO pets VALUES (1, 'cat');
ALTER TABLE pets SET TABLESPACE pg_default;
ALTER TABLE pets RENAME pet TO animal;
SELECT refreshed('owners'), shown('adoptions');
DROP TABLESPACE regress_source_types;

-- A row with a value out of line stays readable when another column gets a new type.
CREATE TABLE documents (body text);
SELECT FROM create_stream('filed', 'documents');
ALTER TABLE documents ADD pages int;
INSERT INTO documents SELECT string_agg(md5(i::text), '') FROM generate_series(1, 500) AS i;
ALTER TABLE documents ALTER pages TYPE bigint;
SELECT length(body) FROM filed;

-- Each action of a rule gets the stream's rows.
CREATE TABLE sink (id int);
CREATE TABLE echo (id int);
CREATE RULE echo AS ON INSERT TO sink DO ALSO INSERT INTO echo VALUES (NEW.id);
INSERT INTO sink SELECT id FROM on_table;
SELECT array(TABLE sink ORDER BY 1) AS sink, array(TABLE echo ORDER BY 1) AS echo, shown('on_table');

SET client_min_messages = warning;
DROP SCHEMA source_types, source_types_other CASCADE;
