-- about: the source loses its primary key after creation and then receives duplicates of the former key
-- may recompute: 1
-- may refuse: 1
-- setup
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1,'a'),(2,'b');
-- query
SELECT id, v FROM t
-- step
ALTER TABLE t DROP CONSTRAINT t_pkey;
INSERT INTO t VALUES (1,'a'),(1,'c');
-- step
DELETE FROM t WHERE v = 'c';
UPDATE t SET v = 'z' WHERE id = 2;
