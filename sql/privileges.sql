-- Who may do what.
\set ECHO none
\set schema privileges
\i test/lib/regress.psql
\set ECHO all
CREATE ROLE regress_producer;
CREATE ROLE regress_analyst;
CREATE ROLE regress_reader IN ROLE pg_read_all_data;

-- An ordinary role builds on its own tables.
SET ROLE regress_producer;
CREATE TABLE salaries (who text, amount text);
INSERT INTO salaries VALUES ('regress_analyst', '1'), ('boss', '9');
SELECT create_dynamic_table('parsed', 'SELECT who, amount::int FROM salaries', 'manual');
GRANT SELECT ON salaries TO regress_analyst;

-- Others can neither see it nor act on it.
SET ROLE regress_analyst;
SELECT (SELECT count(*) FROM tables) AS tables, (SELECT count(*) FROM refresh_history()) AS history;
SELECT statement, refusal(statement)
FROM unnest(ARRAY[$$SELECT refresh('parsed')$$, $$SELECT verify('parsed')$$, $$SELECT explain('parsed')$$,
	$$SELECT suspend('parsed')$$, $$SELECT resume('parsed')$$, $$SELECT alter_dynamic_table('parsed', '1 s')$$,
	$$SELECT drop_dynamic_table('parsed')$$, 'REFRESH MATERIALIZED VIEW parsed',
	$$SELECT create_dynamic_table('parsed', 'SELECT 1', 'manual', or_replace => true)$$,
	'ALTER MATERIALIZED VIEW parsed RESET (dynamic_tables.target_lag)',
	$$SELECT allow_tracking('salaries', 'regress_analyst')$$]) AS statement;

-- SELECT is not enough to track a table, even one that is tracked already.
SELECT refusal($$SELECT create_dynamic_table('mine', 'SELECT who FROM salaries', 'manual')$$);
SET ROLE regress_producer;
SELECT allow_tracking('salaries', 'regress_analyst');
SET ROLE regress_analyst;
SELECT create_dynamic_table('mine', 'SELECT who FROM salaries', 'manual');
SET ROLE regress_producer;
INSERT INTO salaries VALUES ('clerk', '2');
SET ROLE regress_analyst;
SELECT refreshed('mine');

-- Both privileges are checked again at every refresh, even one with nothing to do.
SET ROLE regress_producer;
REVOKE SELECT ON salaries FROM regress_analyst;
SET ROLE regress_analyst;
SELECT refusal($$SELECT refresh('mine')$$);
SET ROLE regress_producer;
GRANT SELECT ON salaries TO regress_analyst;
SELECT disallow_tracking('salaries', 'regress_analyst');
SET ROLE regress_analyst;
SELECT left(refusal($$SELECT refresh('mine')$$), 49);
SET ROLE regress_producer;
SELECT allow_tracking('salaries', 'regress_analyst');

-- Under a policy the log is not read, and the owner gets only the rows that it may see.
ALTER TABLE salaries ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON salaries USING (who = current_user);
INSERT INTO salaries VALUES ('secret', '5');
RESET ROLE;
SELECT state FROM refresh('mine');
TABLE mine;
ALTER TABLE salaries DISABLE ROW LEVEL SECURITY;

-- An ancestor runs as its own owner, and its errors are not shown to others.
SET ROLE regress_producer;
GRANT SELECT ON parsed TO regress_analyst;
SELECT allow_tracking('parsed', 'regress_analyst');
REVOKE SELECT ON salaries FROM regress_analyst;
SET ROLE regress_analyst;
SELECT create_dynamic_table('headcount', 'SELECT count(*) FROM parsed', 'manual');
SET ROLE regress_producer;
INSERT INTO salaries VALUES ('spy', 'confidential');
SET ROLE regress_analyst;
SELECT refusal($$SELECT refresh('headcount')$$);
SELECT state, state_code, state_message FROM refresh_history('parsed', error_only => true);
SET ROLE regress_producer;
SELECT state, state_code, state_message FROM refresh_history('parsed', error_only => true);

-- Reading a dynamic table through a view still has it refreshed, so that takes the same leave.
SELECT create_dynamic_table('names', 'SELECT DISTINCT who FROM salaries', '1 hour');
CREATE VIEW shown AS TABLE names;
GRANT SELECT ON shown TO regress_analyst;
SET ROLE regress_analyst;
SELECT refusal($$SELECT create_dynamic_table('eager', 'TABLE shown', '10 ms', initialize => 'on_schedule')$$);
SET ROLE regress_producer;
SELECT allow_tracking('names', 'regress_analyst');
SET ROLE regress_analyst;
SELECT create_dynamic_table('patient', 'TABLE shown', 'manual');
SET ROLE regress_producer;

-- A query's functions run as the owner, restricted, and blind to the caller's temporary tables.
CREATE FUNCTION peek() RETURNS text STABLE LANGUAGE plpgsql AS $$
	BEGIN RETURN current_user || ' ' || (SELECT count(*) FROM salaries); END $$;
SELECT create_dynamic_table('peeked', 'SELECT peek()', 'manual');
CREATE FUNCTION escalate() RETURNS text LANGUAGE sql RETURN set_config('role', 'none', false);
SELECT refusal($$SELECT create_dynamic_table('t', 'SELECT escalate()', 'manual')$$);
SELECT refusal($$SELECT create_dynamic_table('t', $q$SELECT (refresh('peeked')).state$q$, 'manual')$$);
RESET ROLE;
CREATE TEMP TABLE salaries (n int);
SELECT state FROM refresh('peeked');
TABLE peeked;
DROP TABLE pg_temp.salaries;

-- With a new owner it is rebuilt, under that owner's privileges.
ALTER MATERIALIZED VIEW peeked OWNER TO regress_analyst;
SELECT refusal($$SELECT refresh('peeked')$$);

-- No role can read the log.
SET ROLE regress_reader;
SELECT left(refusal('TABLE dynamic_tables._change_log'), 60);

-- Nor its TOAST table, nor the state of another's table.
SELECT DISTINCT relkind, left(refusal('TABLE ' || oid::regclass), 23) FROM pg_class
WHERE oid = (SELECT reltoastrelid FROM pg_class WHERE relname = '_change_log')
	OR (relkind = 'm' AND relname ^@ format('state_%s_', 'names'::regclass::oid))
ORDER BY 1;
RESET ROLE;

SET client_min_messages = warning;
DROP OWNED BY regress_analyst, regress_producer CASCADE;
DROP ROLE regress_analyst, regress_producer, regress_reader;
DROP SCHEMA privileges CASCADE;
