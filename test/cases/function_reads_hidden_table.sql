-- about: a stable function reads a table that the query never names, and only that table changes
-- full: a stable function may read any table
-- setup
CREATE TABLE item (id int PRIMARY KEY, cat int);
CREATE TABLE cat (id int PRIMARY KEY, label text);
INSERT INTO item VALUES (1,1),(2,2);
INSERT INTO cat VALUES (1,'a');
CREATE FUNCTION label_of(c int) RETURNS text LANGUAGE sql STABLE RETURN (SELECT label FROM cat WHERE cat.id = c);
-- query
SELECT id, label_of(cat) AS label FROM item
-- step
UPDATE cat SET label = 'b';
-- step
INSERT INTO cat VALUES (2,'c');
DELETE FROM item WHERE id = 1;
