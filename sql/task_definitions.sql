-- Declaring tasks, warehouses and integrations: what is kept, and what is refused.
\set ECHO none
\set schema task_definitions
\i test/lib/regress.psql
\set ECHO all
SET IntervalStyle = postgres;
SELECT create_task('Root', 'SELECT 1', '5 minutes', timeout => '90 s', config => '{"a": 1}', comment => 'first'),
	create_task('"Child"', 'BEGIN NULL; END', after => '{root}'), create_task('last', 'SELECT', finalize => 'root'),
	create_task('leaf', 'CALL later()', after => '{"\"Child\"", ROOT}'), create_task('other', 'SELECT');
SELECT name, state, schedule, after, finalize, warehouse, timeout, retry_attempts, suspend_after_failures, config, comment
FROM tasks ORDER BY id;

SELECT refusal($$SELECT create_task('root', 'SELECT 2')$$);
SELECT create_task('root', 'SELECT 2', if_not_exists => true), resume_task('root', with_dependents => true);
SELECT alter_task('root', retry_attempts => 3, unset => '{timeout, comment}');
SELECT state, body, timeout, retry_attempts, comment FROM tasks WHERE name = 'root';
SELECT create_task('root', 'SELECT 3', or_replace => true);
SELECT name, state, body, schedule, after FROM tasks ORDER BY id;

-- Graphs.
SELECT refusal('SELECT ' || call) FROM unnest(ARRAY[
	$$alter_task('root', after => '{leaf}')$$,
	$$alter_task('"Child"', after => '{root, leaf}')$$,
	$$create_task('t', 'SELECT', after => '{t}')$$,
	$$create_task('t', 'SELECT', after => '{leaf, other}')$$,
	$$alter_task('"Child"', unset => '{after}')$$,
	$$create_task('t', 'SELECT', after => '{missing}')$$,
	$$create_task('t', 'SELECT', '1 s', after => '{root}')$$,
	$$create_task('t', 'SELECT', after => '{last}')$$,
	$$create_task('t', 'SELECT', finalize => 'root')$$,
	$$create_task('t', 'SELECT', finalize => 'leaf')$$,
	$$create_task('public.t', 'SELECT', after => '{root}')$$,
	$$execute_task('leaf')$$,
	$$execute_task('root', retry_last => true)$$]) AS call;

-- Bodies and options.
SELECT refusal('SELECT ' || call) FROM unnest(ARRAY[
	$$create_task('t', NULL)$$,
	$$create_task('t', ' -- nothing')$$,
	$$create_task('t', 'SELEKT 1')$$,
	$$create_task('t', 'BEGIN IF true THEN END')$$,
	$$create_task('t', 'BEGIN; SELECT 1; COMMIT')$$,
	$$create_task('t', 'COPY t TO STDOUT')$$,
	$$create_task('t', 'SELECT', condition => 'true); DROP TABLE x; SELECT (true')$$,
	$$create_task('t', 'SELECT', condition => 'true FROM x')$$,
	$$create_task('t', 'SELECT', 'USING CRON 0 0 31 4 * UTC')$$,
	$$create_task('t', 'SELECT', timeout => '8 days')$$,
	$$create_task('t', 'SELECT', retry_attempts => -1)$$,
	$$create_task('t', 'SELECT', config => '[]')$$,
	$$create_task('t', 'SELECT', warehouse => 'missing')$$,
	$$create_task('t', 'SELECT', error_integration => 'missing')$$,
	$$create_task('pg_temp.t', 'SELECT')$$,
	$$alter_task('root', unset => '{body}')$$,
	$$alter_task('root', unset => '{colour}')$$,
	$$drop_task('t')$$,
	$$public.system$set_return_value('x')$$]) AS call;

-- Warehouses and integrations.
SELECT create_warehouse('Large', 4, '{"work_mem": "1GB", "jit": false}', comment => 'for loads'),
	create_notification_integration('desk', 'alerts'), alter_task('other', warehouse => 'large');
SELECT name, max_workers, settings, comment FROM warehouses ORDER BY name;
SELECT refusal('SELECT ' || call) FROM unnest(ARRAY[
	$$create_warehouse('large')$$,
	$$create_warehouse('default')$$,
	$$create_warehouse('a.b')$$,
	$$create_warehouse('w', 0)$$,
	$$create_warehouse('w', 1, '[]')$$,
	$$create_warehouse('w', 1, '{"colour": "red"}')$$,
	$$create_warehouse('w', 1, '{"work_mem": "much"}')$$,
	$$create_warehouse('w', 1, '{"shared_buffers": "1GB"}')$$,
	$$create_warehouse('w', 1, '{"timezone": "UTC"}')$$,
	$$create_warehouse('w', 1, '{"role": "none"}')$$,
	$$drop_warehouse('large')$$,
	$$drop_warehouse('default')$$,
	$$create_notification_integration('n')$$,
	$$create_notification_integration('n', url => 'gopher://127.0.0.1')$$,
	$$create_notification_integration('n', 'c', events => '{rain}')$$]) AS call;

-- Other roles.
CREATE ROLE regress_task_user;
GRANT USAGE ON FOREIGN DATA WRAPPER dynamic_tables_notification TO regress_task_user;
SET ROLE regress_task_user;
SELECT create_task('own', 'SELECT'), create_notification_integration('own', 'own');
SELECT refusal('SELECT ' || call) FROM unnest(ARRAY[
	$$resume_task('own')$$,
	$$alter_task('root', 'SELECT')$$,
	$$create_task('root', 'SELECT', or_replace => true)$$,
	$$execute_task('root')$$,
	$$cancel_task('root')$$,
	$$drop_task('root')$$,
	$$alter_task('own', after => '{root}')$$,
	$$alter_task('own', error_integration => 'desk')$$,
	$$create_warehouse('w')$$,
	$$alter_warehouse('large', 9)$$,
	$$create_notification_integration('own', url => 'http://127.0.0.1', or_replace => true)$$]) AS call;
RESET ROLE;

SET client_min_messages = warning;
DROP OWNED BY regress_task_user;
DROP ROLE regress_task_user;
DROP SCHEMA task_definitions CASCADE;
SELECT drop_warehouse('large'), drop_notification_integration('desk'), count(*) FROM tasks;
