-- about: adding or dropping a column that the query does not use keeps the operator state
-- setup
CREATE TABLE t (id int PRIMARY KEY, spare text, g int, v int);
INSERT INTO t VALUES (1,'x',1,10),(2,'y',1,20);
-- query
SELECT g, sum(v) AS total, max(v) AS top FROM t GROUP BY g
-- step
ALTER TABLE t ADD COLUMN extra int DEFAULT 7;
INSERT INTO t VALUES (3,'z',2,5,8);
-- step
ALTER TABLE t DROP COLUMN spare;
DELETE FROM t WHERE id = 2;
