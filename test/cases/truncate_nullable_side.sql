-- about: truncating the nullable side of a left join leaves NULL-padded rows, not an empty result
-- may recompute: 1
-- setup
CREATE TABLE l (id int PRIMARY KEY);
CREATE TABLE r (id int PRIMARY KEY, v text);
INSERT INTO l VALUES (1),(2);
INSERT INTO r VALUES (1,'a');
-- query
SELECT l.id, r.id AS rid, r.v FROM l LEFT JOIN r ON r.id = l.id
-- step
TRUNCATE r;
-- step
INSERT INTO r VALUES (2,'b');
