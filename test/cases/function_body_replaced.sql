-- about: an immutable function used by the query is replaced, so stored rows no longer match what their old source rows now compute
-- may recompute: 2
-- setup
CREATE TABLE item (id int PRIMARY KEY, net int);
INSERT INTO item VALUES (1,100),(2,200);
CREATE FUNCTION gross(x int) RETURNS int LANGUAGE sql IMMUTABLE RETURN x + 10;
-- query
SELECT id, gross(net) AS gross FROM item
-- step
INSERT INTO item VALUES (3,300);
-- step
CREATE OR REPLACE FUNCTION gross(x int) RETURNS int LANGUAGE sql IMMUTABLE RETURN x + 20;
-- step
DELETE FROM item WHERE id = 1;
