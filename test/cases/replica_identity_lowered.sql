-- about: replica identity is lowered after creation so old rows are not logged; the engine must refuse the ALTER or still be right
-- may recompute: 1 2
-- may refuse: 1 2
-- setup
CREATE TABLE t (id int PRIMARY KEY, g text, v int);
INSERT INTO t VALUES (1,'a',1),(2,'a',2),(3,'b',4);
-- query
SELECT g, sum(v) AS s FROM t GROUP BY g
-- step
ALTER TABLE t REPLICA IDENTITY DEFAULT;
UPDATE t SET g = 'b' WHERE id = 1;
-- step
BEGIN;
ALTER TABLE t REPLICA IDENTITY NOTHING;
DELETE FROM t WHERE id = 3;
ALTER TABLE t REPLICA IDENTITY FULL;
COMMIT;
