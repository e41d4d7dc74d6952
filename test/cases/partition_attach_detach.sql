-- about: ATTACH of a filled table and DETACH change the result with no row changes in WAL; later writes follow membership
-- may recompute: 1 3 4
-- setup
CREATE TABLE ev (id int, m int, v int, PRIMARY KEY (id, m)) PARTITION BY LIST (m);
CREATE TABLE ev1 PARTITION OF ev FOR VALUES IN (1);
CREATE TABLE ev2 (id int NOT NULL, m int NOT NULL, v int);
INSERT INTO ev VALUES (1,1,10);
INSERT INTO ev2 VALUES (2,2,20);
-- query
SELECT m, count(*) AS n, sum(v) AS s FROM ev GROUP BY m
-- step
INSERT INTO ev2 VALUES (3,2,30);
ALTER TABLE ev ATTACH PARTITION ev2 FOR VALUES IN (2);
-- step
UPDATE ev SET v = v + 1;
-- step
INSERT INTO ev VALUES (4,1,40);
ALTER TABLE ev DETACH PARTITION ev1;
INSERT INTO ev1 VALUES (5,1,50);
-- step
ALTER TABLE ev DETACH PARTITION ev2 CONCURRENTLY;
ALTER TABLE ev ATTACH PARTITION ev1 FOR VALUES IN (1);
