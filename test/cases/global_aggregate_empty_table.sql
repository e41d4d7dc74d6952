-- about: an aggregate without GROUP BY has exactly one row, also when created on or emptied to no rows
-- may recompute: 4
-- setup
CREATE TABLE tick (id int PRIMARY KEY, v int);
-- query
SELECT count(*) AS n, sum(v) AS s, min(v) AS lo, max(v) AS hi FROM tick
-- step
INSERT INTO tick VALUES (1,4),(2,9);
-- step
DELETE FROM tick;
-- step
INSERT INTO tick VALUES (3,NULL);
-- step
TRUNCATE tick;
