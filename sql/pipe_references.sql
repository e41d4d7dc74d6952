-- A bad row does not cost its batch the rows that refer to later ones.
\set ECHO none
\set schema pipe_references
\i test/lib/regress.psql
\i test/lib/pipes.psql
\set ECHO all

CREATE TABLE staff (id int PRIMARY KEY, boss int REFERENCES staff, pay int CHECK (pay > 0));
SELECT create_pipe('hires', 'staff');

-- Chains in both directions around a row whose boss is missing, and one whose boss is a bad row
SELECT load('hires', '[{"id": 1, "boss": 3}, {"id": 2, "boss": 1}, {"id": 3, "boss": 5}, {"id": 4, "boss": 99},
	{"id": 5}, {"id": 6, "boss": 7}, {"id": 7, "pay": 0}]');

-- Rows that refer to each other, around a duplicate and two rows that hang on a missing one
SELECT load('hires', '[{"id": 10, "boss": 11}, {"id": 5}, {"id": 12, "boss": 13}, {"id": 13, "boss": 98}, {"id": 11, "boss": 10}]');
SELECT string_agg(id::text, ' ' ORDER BY id) FROM staff;
SELECT row_text, sqlstate FROM letters;
