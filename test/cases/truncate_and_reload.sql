-- about: TRUNCATE of a join side between writes in one transaction, rolled back, and cascading
-- may recompute: 1 3
-- setup
CREATE TABLE dim (id int PRIMARY KEY, name text);
CREATE TABLE fact (id int PRIMARY KEY, dim int REFERENCES dim);
INSERT INTO dim VALUES (1,'a'),(2,'b');
INSERT INTO fact VALUES (1,1),(2,2);
-- query
SELECT f.id, d.name FROM fact f JOIN dim d ON d.id = f.dim
-- step
BEGIN;
INSERT INTO fact VALUES (3,1);
TRUNCATE fact;
INSERT INTO fact VALUES (1,2),(4,1);
COMMIT;
-- step
BEGIN;
TRUNCATE fact;
ROLLBACK;
INSERT INTO fact VALUES (5,1);
-- step
TRUNCATE dim CASCADE;
INSERT INTO dim VALUES (1,'again');
INSERT INTO fact VALUES (1,1);
