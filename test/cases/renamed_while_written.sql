-- about: the table and its columns carry other names (two columns swapped) while rows are written, then get their names back
-- may recompute: 1 2
-- setup
CREATE TABLE t (id int PRIMARY KEY, a int, b int);
INSERT INTO t VALUES (1,1,100);
-- query
SELECT id, a, b FROM t
-- step
ALTER TABLE t RENAME TO t_away;
INSERT INTO t_away VALUES (2,2,200);
ALTER TABLE t_away RENAME TO t;
-- step
BEGIN;
ALTER TABLE t RENAME a TO tmp;
ALTER TABLE t RENAME b TO a;
ALTER TABLE t RENAME tmp TO b;
UPDATE t SET a = 999 WHERE id = 1;
ALTER TABLE t RENAME b TO tmp;
ALTER TABLE t RENAME a TO b;
ALTER TABLE t RENAME tmp TO a;
COMMIT;
