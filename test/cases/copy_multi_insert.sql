-- about: COPY (multi-insert WAL records) with defaults, NULLs and duplicates, then COPY FREEZE after TRUNCATE
-- may recompute: 3
-- setup
CREATE TABLE feed (id int, label text, src text DEFAULT 'copy');
INSERT INTO feed VALUES (0,'first','insert');
-- query
SELECT id, label, src FROM feed
-- step
COPY feed (id, label) FROM stdin WITH (DELIMITER '|');
1|plain
1|plain
2|\N
3|
4|a\|b "c"
\.
-- step
DELETE FROM feed WHERE id = 1;
-- step
BEGIN;
TRUNCATE feed;
COPY feed FROM stdin WITH (DELIMITER '|', FREEZE);
7|frozen|x
8|frozen|y
\.
COMMIT;
