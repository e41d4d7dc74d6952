-- about: a window reads a subquery that is ordered by a constant column, whose value is no position in ORDER BY
-- setup
CREATE TABLE t (id int PRIMARY KEY);
INSERT INTO t VALUES (1),(2);
-- query
SELECT id, row_number() OVER () AS place FROM (SELECT id, 0 AS zero FROM t ORDER BY zero, id DESC LIMIT 3) s
-- step
INSERT INTO t VALUES (3),(4);
