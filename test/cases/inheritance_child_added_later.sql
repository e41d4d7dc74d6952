-- about: a plain source table gains its first inheritance child after creation
-- may recompute: 1
-- may refuse: 1
-- setup
CREATE TABLE base (id int, v int);
INSERT INTO base VALUES (1,10);
-- query
SELECT id, v FROM base
-- step
CREATE TABLE kid () INHERITS (base);
INSERT INTO kid VALUES (2,20);
-- step
UPDATE base SET v = v + 1;
