-- about: the source is unlogged for a while, so its writes never reach WAL; the engine must refuse the ALTER or still be right
-- may recompute: 1
-- may refuse: 1
-- setup
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1,1),(2,2);
-- query
SELECT id, v FROM t
-- step
ALTER TABLE t SET UNLOGGED;
INSERT INTO t VALUES (3,3);
DELETE FROM t WHERE id = 1;
ALTER TABLE t SET LOGGED;
-- step
UPDATE t SET v = v * 10;
