-- about: writes made in the replica role or with all triggers disabled, as loaders and subscribers do, are still captured (needs superuser)
-- may recompute: 2
-- setup
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1,1);
-- query
SELECT id, v FROM t
-- step
BEGIN;
SET LOCAL session_replication_role = replica;
INSERT INTO t VALUES (2,2);
COMMIT;
-- step
ALTER TABLE t DISABLE TRIGGER ALL;
UPDATE t SET v = v + 10;
ALTER TABLE t ENABLE TRIGGER ALL;
