-- A type 2 dimension: one row for each committed version of a customer, with the time for which it held.
-- docs/how-to/keep-a-type-2-dimension.md explains it.

CREATE TABLE customers (id int PRIMARY KEY, tier text);
INSERT INTO customers VALUES (1, 'bronze'), (2, 'bronze');

CREATE TABLE customer_history (
    version bigint PRIMARY KEY,
    id int NOT NULL,
    tier text,
    valid_from timestamptz NOT NULL,
    valid_to timestamptz);
CREATE INDEX ON customer_history (id) WHERE valid_to IS NULL;

SELECT dynamic_tables.create_stream('customer_changes', 'customers', every_change => true, show_initial_rows => true);

CREATE PROCEDURE record_history() LANGUAGE sql AS $$
    WITH changes AS (
        SELECT *, row_number() OVER in_order AS step, lead(metadata$commit_time) OVER in_order AS next_time
        FROM customer_changes
        WINDOW in_order AS (PARTITION BY id ORDER BY metadata$sequence)
    ), closed AS (
        UPDATE customer_history AS h SET valid_to = c.metadata$commit_time
        FROM changes AS c
        WHERE c.step = 1 AND h.id = c.id AND h.valid_to IS NULL
    )
    INSERT INTO customer_history
    SELECT metadata$sequence, id, tier, coalesce(metadata$commit_time, '-infinity'), next_time
    FROM changes
    WHERE metadata$action = 'INSERT' AND (next_time IS NULL OR next_time <> metadata$commit_time)
$$;

SELECT dynamic_tables.create_task('keep_history', 'CALL record_history()',
    condition => $$system$stream_has_data('customer_changes')$$);
SELECT dynamic_tables.resume_task('keep_history');
