-- about: a plain source table is attached to a parent and then written through that parent
-- may recompute: 1
-- may refuse: 1
-- setup
CREATE TABLE leaf (id int, k int);
INSERT INTO leaf VALUES (1,1);
-- query
SELECT id, k FROM leaf
-- step
CREATE TABLE parent (id int, k int) PARTITION BY LIST (k);
CREATE TABLE sibling PARTITION OF parent FOR VALUES IN (2);
ALTER TABLE parent ATTACH PARTITION leaf FOR VALUES IN (1);
INSERT INTO parent VALUES (2,1),(3,2);
-- step
UPDATE parent SET k = 3 - k WHERE id IN (1,3);
