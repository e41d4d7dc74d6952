-- about: VACUUM FULL, CLUSTER and a type change of an unused column rewrite the table without rows being counted twice
-- may recompute: 1 2 3
-- setup
CREATE TABLE t (id int PRIMARY KEY, spare int, v int);
INSERT INTO t VALUES (3,0,30),(1,0,10),(2,0,20);
-- query
SELECT count(*) AS n, sum(v) AS s FROM t
-- step
DELETE FROM t WHERE id = 3;
VACUUM FULL t;
INSERT INTO t VALUES (4,0,40);
-- step
UPDATE t SET v = 11 WHERE id = 1;
CLUSTER t USING t_pkey;
-- step
BEGIN;
INSERT INTO t VALUES (5,0,50);
ALTER TABLE t ALTER spare TYPE text USING 'was ' || spare;
UPDATE t SET v = 51 WHERE id = 5;
COMMIT;
