-- Two tables with a column of every awkward kind, for queries.sql.

CREATE EXTENSION citext;
CREATE DOMAIN pos AS int NOT NULL CHECK (VALUE > 0);
CREATE TYPE pair AS (x int, y text);
CREATE TYPE lv AS ENUM ('a', 'b', 'c');
CREATE DOMAIN dl AS lv;
CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);

CREATE TABLE t (
	id int PRIMARY KEY, g int, s text, n numeric, j json, jb jsonb, a int[], p pair, d pos,
	ci citext, l lv, dl dl, v varchar(10), c char(4), m money, iv interval, ts timestamptz,
	f float8, b text COLLATE blind, pt point, r int4range, bt varbit, nm name, da date);
CREATE TABLE u (
	id int, tid int, s text, d pos, ci citext, n numeric, v varchar(5), l lv, b text COLLATE blind,
	p pair, a int[]);
CREATE VIEW vt AS SELECT id, g, s FROM t WHERE id < 100;

CREATE FUNCTION two(i int, OUT a int, OUT b text) IMMUTABLE LANGUAGE sql
	AS $$ SELECT i + 1, i::text $$;
CREATE FUNCTION many(i int) RETURNS SETOF pair IMMUTABLE LANGUAGE sql
	AS $$ SELECT k, 'y' FROM generate_series(1, i % 3) AS k $$;

CREATE PROCEDURE fill_t(low int, high int) LANGUAGE sql AS $$
	INSERT INTO t
	SELECT i, nullif(i % 4, 0), 's' || i % 3, i * 1.5,
		json_build_object('k', i % 3, 'a', json_build_array(i, 1)),
		jsonb_build_object('k', i % 3, 'a', jsonb_build_array(i, 1)),
		ARRAY[i % 3, 1], ROW(i % 2, NULL)::pair, i % 3 + 1, 'K' || i % 3,
		(enum_range(NULL::lv))[i % 3 + 1], (enum_range(NULL::lv))[i % 2 + 1], 'v' || i % 3,
		'c' || i % 2, i::money, i * interval '25 hours',
		timestamptz '2020-01-01' + i * interval '1 day', i / 4.0, 'B' || i % 2, point(i, 1),
		int4range(i, i + 3), (i % 4)::bit(2), 'n' || i % 2, date '2020-01-01' + i
	FROM generate_series(low, high) AS i
$$;

CALL fill_t(1, 8);
INSERT INTO u
SELECT i, i % 6, 's' || i % 4, i % 2 + 1, 'k' || i % 4, i, 'v' || i % 4, 'b', 'b' || i % 3,
	ROW(i % 2, NULL)::pair, ARRAY[i % 3, 1]
FROM generate_series(1, 10) AS i;
