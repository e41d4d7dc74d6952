-- about: whole-row references depend on every column, even one the query never names or one added later
-- may recompute: 2
-- may refuse: 2
-- setup
CREATE TABLE t (id int PRIMARY KEY, a int, b text);
INSERT INTO t VALUES (1,1,'x'),(2,NULL,NULL);
-- query
SELECT id, to_jsonb(t) AS doc FROM t
-- step
UPDATE t SET b = 'y' WHERE id = 2;
-- step
ALTER TABLE t ADD COLUMN c int DEFAULT 5;
-- step
DELETE FROM t WHERE id = 1;
