-- row_hash() and row_image() lie in users' indexes, so no version may change what they return.
-- These are the values of 0.1.0 on a 64-bit little-endian machine.
CREATE TYPE hashed_pair AS (number int, word text);
CREATE TABLE hashed_long AS SELECT repeat('compressible ', 1000) AS value;

SELECT what, hash FROM (VALUES
	('null', dynamic_tables.row_hash(NULL::int)),
	('boolean', dynamic_tables.row_hash(true)),
	('smallint', dynamic_tables.row_hash((-2)::smallint)),
	('integer', dynamic_tables.row_hash(-2)),
	('bigint', dynamic_tables.row_hash(-2::bigint)),
	('float', dynamic_tables.row_hash(1.5::float8)),
	('negative zero', dynamic_tables.row_hash('-0'::float8)),
	('numeric', dynamic_tables.row_hash(1.5)),
	('numeric with another scale', dynamic_tables.row_hash(1.50)),
	('empty text', dynamic_tables.row_hash(''::text)),
	('text', dynamic_tables.row_hash('text'::text)),
	('compressed text', (SELECT dynamic_tables.row_hash(value) FROM hashed_long)),
	('name', dynamic_tables.row_hash('name'::name)),
	('time', dynamic_tables.row_hash(timestamptz '2020-02-29 12:00 UTC')),
	('interval', dynamic_tables.row_hash(interval '1 month 2 days 3 s')),
	('uuid', dynamic_tables.row_hash(uuid '00112233-4455-6677-8899-aabbccddeeff')),
	('jsonb', dynamic_tables.row_hash(jsonb '{"a": [1, null]}')),
	('array', dynamic_tables.row_hash(ARRAY[1, NULL, 3])),
	('composite', dynamic_tables.row_hash((1, 'one')::hashed_pair)),
	('array of composites', dynamic_tables.row_hash(ARRAY[(1, 'one')::hashed_pair, NULL])),
	('several', dynamic_tables.row_hash(1, NULL::text, 'two'::text, 3.0))) AS hashes (what, hash);

SELECT dynamic_tables.row_image(1, NULL::text, 'two'::text, (3, 'x')::hashed_pair);

DROP TABLE hashed_long;
DROP TYPE hashed_pair;
