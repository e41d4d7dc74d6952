-- Mistakes that would load a batch twice, or show dead letters past a policy.
\set ECHO none
\set schema pipe_guards
\i test/lib/regress.psql
\i test/lib/pipes.psql
\set ECHO all

CREATE TABLE notes (id int, body text);
SELECT create_pipe('notes', 'notes');
SELECT epoch FROM open_channel('notes', 'main') \gset

-- PostgreSQL expands (f()).* into one call for each column.
SELECT (append_rows('notes', 'main', :epoch, '{"id": 1}')).*;
SELECT * FROM (SELECT (append_bytes('notes', 'main', :epoch, batch::bytea)).* FROM (VALUES ('{"id": 1}'), ('{"id": 2}')) AS b (batch)) AS s;
SELECT (open_channel('notes', 'main')).*;
SELECT (replay_dead_letters('notes')).*;
SELECT count(*) FROM notes;

-- These call it once for each batch.
SELECT (append_rows('notes', 'main', :epoch, '{"id": 1}')).rows_inserted,
	(append_rows('notes', 'main', :epoch, '{"id": 2}')).rows_inserted;
SELECT (result).* FROM (SELECT append_rows('notes', 'main', :epoch, '{"id": 3}') AS result) AS s;
SELECT * FROM append_rows('notes', 'main', :epoch, E'{"id": 4}\n{"id": "secret"}');
SELECT id FROM notes ORDER BY id;

-- Row-level security reaches the dead letters with the statement that enables it on the target.
CREATE ROLE regress_guards_reader;
GRANT USAGE ON SCHEMA :schema TO regress_guards_reader;
GRANT SELECT ON ALL TABLES IN SCHEMA :schema TO regress_guards_reader;
SELECT create_pipe('damaged', 'notes');
ALTER TABLE "dead_letters:damaged" RENAME TO renamed;
ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
SET ROLE regress_guards_reader;
SELECT row_text FROM "dead_letters:notes";
RESET ROLE;
SELECT row_text FROM "dead_letters:notes";

SET client_min_messages = warning;
DROP SCHEMA :schema CASCADE;
DROP ROLE regress_guards_reader;
