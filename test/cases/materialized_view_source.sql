-- about: a materialized view as source changes by plain REFRESH (a heap swap) and by REFRESH CONCURRENTLY
-- full: the only source has no change log
-- setup
CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1,1),(2,2);
CREATE MATERIALIZED VIEW snap AS SELECT id, v FROM t;
CREATE UNIQUE INDEX ON snap (id);
-- query
SELECT id, v FROM snap
-- step
INSERT INTO t VALUES (3,3);
REFRESH MATERIALIZED VIEW snap;
-- step
UPDATE t SET v = 9 WHERE id = 1;
REFRESH MATERIALIZED VIEW CONCURRENTLY snap;
