-- about: a source reached through two views, the inner one later replaced by a definition over another table
-- may recompute: 2
-- setup
CREATE TABLE ord (id int PRIMARY KEY, amt int);
CREATE TABLE ord_new (id int PRIMARY KEY, amt int);
INSERT INTO ord VALUES (1,5),(2,50);
INSERT INTO ord_new VALUES (7,70);
CREATE VIEW big AS SELECT id, amt FROM ord WHERE amt > 10;
CREATE VIEW doubled AS SELECT id, amt * 2 AS amt FROM big;
-- query
SELECT id, amt FROM doubled
-- step
UPDATE ord SET amt = 15 WHERE id = 1;
-- step
CREATE OR REPLACE VIEW big AS SELECT id, amt FROM ord_new;
-- step
INSERT INTO ord_new VALUES (8,1);
DELETE FROM ord;
