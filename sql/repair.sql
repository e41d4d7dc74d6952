-- The ways back for a table that is wrong for a reason that cannot be followed.
\set ECHO none
\set schema repair
\i test/lib/regress.psql
\set ECHO all
-- A large object is no table that the function's body names, so nothing follows it.
SELECT lo_from_bytea(424242, '2');
CREATE FUNCTION factor() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN RETURN convert_from(lo_get(424242), 'UTF8'); END $$;
CREATE TABLE items (id int PRIMARY KEY, kind text, price int);
INSERT INTO items VALUES (1, 'a', 10), (2, 'a', 20), (3, 'b', 5);
SELECT create_dynamic_table('prices', 'SELECT * FROM items WHERE price > 0', 'manual'),
	create_dynamic_table('totals', 'SELECT kind, sum(price * factor()) AS total FROM prices GROUP BY 1', 'manual'),
	create_dynamic_table('overall', 'SELECT sum(total) FROM totals', 'manual'),
	create_dynamic_table('in_full', 'SELECT id * factor() AS n FROM items', 'manual', refresh_mode => 'full');
SELECT create_stream('total_changes', 'totals');
INSERT INTO items VALUES (4, 'b', 1);
SELECT refreshed('overall'), refreshed('in_full');
CREATE TABLE seen AS SELECT kind FROM total_changes;

-- An ordinary refresh finds nothing to do, and verify() alone mends nothing.
SELECT lo_put(424242, 0, '3');
SELECT refresh_action FROM refresh('totals', recompute => false);
SELECT * FROM verify('totals') ORDER BY 1, 3;
SELECT count(*) FROM verify('totals', repair => false);

-- Recomputing rebuilds the table, and not its ancestor.  What reads it gets ordinary changes.
SELECT refresh_action, state_message, rows_inserted, rows_deleted FROM refresh('totals', recompute => true);
SELECT refresh_action FROM refresh_history('prices', result_limit => 1);
SELECT refreshed('overall');
SELECT kind, total, metadata$action FROM total_changes ORDER BY 1, 2;

-- The state is new, and so is the plan that had the old factor as a constant.
DELETE FROM items WHERE id = 1;
SELECT refreshed('totals');

-- A repair returns the rows that it mends.
SELECT lo_put(424242, 0, '4');
SELECT * FROM verify('totals', repair => true) ORDER BY 1, 3;
SELECT count(*) FROM verify('totals');
UPDATE items SET price = 7 WHERE id = 3;
SELECT refreshed('totals'), refreshed('overall');

-- REFRESH runs the query of a table in full mode, as it does for a plain view.
SELECT refreshed('in_full');
SELECT lo_put(424242, 0, '5');
SELECT refresh_action FROM refresh('in_full');
REFRESH MATERIALIZED VIEW in_full;
TABLE in_full ORDER BY 1;

-- Event triggers see the statement, and nothing of a rebuild within it.
CREATE FUNCTION tell() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
	RAISE NOTICE '% % %', tg_event, tg_tag,
		CASE tg_event WHEN 'ddl_command_end' THEN array(SELECT object_identity FROM pg_event_trigger_ddl_commands()) END;
END $$;
TRUNCATE items;
CREATE EVENT TRIGGER repair_start ON ddl_command_start EXECUTE FUNCTION tell();
CREATE EVENT TRIGGER repair_end ON ddl_command_end EXECUTE FUNCTION tell();
REFRESH MATERIALIZED VIEW CONCURRENTLY totals;
DROP EVENT TRIGGER repair_start, repair_end;

-- To revoke the form with one argument closes the other too.
BEGIN;
CREATE ROLE regress_repairer;
REVOKE EXECUTE ON FUNCTION refresh(text), verify(text) FROM PUBLIC;
SET ROLE regress_repairer;
SELECT refusal($$SELECT refresh('totals', true)$$), refusal($$SELECT verify('totals', true)$$);
ROLLBACK;

SELECT lo_unlink(424242);
SET client_min_messages = warning;
DROP SCHEMA repair CASCADE;
