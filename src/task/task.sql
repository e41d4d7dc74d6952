-- Each task is a function that returns this type, and so depends on the extension.
CREATE TYPE dynamic_tables.task AS ();

-- Three private tables.  run.c lists their columns in this order, and run.h explains them.
CREATE MATERIALIZED VIEW dynamic_tables._graph_runs AS
SELECT NULL::oid AS root,
	NULL::bigint AS id,
	NULL::oid AS open_root,
	NULL::smallint AS state,
	NULL::smallint AS source,
	NULL::integer AS attempt,
	NULL::timestamptz AS scheduled_time,
	NULL::timestamptz AS end_time,
	NULL::bigint AS version,
	NULL::boolean AS counts
WITH NO DATA;
CREATE UNIQUE INDEX _graph_runs_key ON dynamic_tables._graph_runs (root, id);
CREATE INDEX _graph_runs_open ON dynamic_tables._graph_runs (open_root, id);

CREATE MATERIALIZED VIEW dynamic_tables._task_runs AS
SELECT NULL::oid AS root,
	NULL::bigint AS graph_run,
	NULL::oid AS task,
	NULL::bigint AS id,
	NULL::integer AS attempt,
	NULL::smallint AS state,
	NULL::smallint AS source,
	NULL::timestamptz AS scheduled_time,
	NULL::timestamptz AS start_time,
	NULL::timestamptz AS end_time,
	NULL::integer AS error_code,
	NULL::oid AS owner,
	NULL::boolean AS is_finalizer,
	NULL::boolean AS is_suspended,
	NULL::oidvector AS parents,
	NULL::text AS name,
	NULL::text AS schema_name,
	NULL::text AS root_name,
	NULL::text AS message,
	NULL::text AS return_value,
	NULL::text AS label
WITH NO DATA;
CREATE INDEX _task_runs_key ON dynamic_tables._task_runs (root, graph_run, task, id);
CREATE UNIQUE INDEX _task_runs_task ON dynamic_tables._task_runs (task, id);
ALTER MATERIALIZED VIEW dynamic_tables._task_runs
	ALTER message SET STATISTICS 0, ALTER return_value SET STATISTICS 0, ALTER label SET STATISTICS 0;

CREATE MATERIALIZED VIEW dynamic_tables._task_requests AS
SELECT NULL::oid AS root,
	NULL::bigint AS id,
	NULL::smallint AS kind,
	NULL::oid AS task,
	NULL::bigint AS graph_run,
	NULL::timestamptz AS time,
	NULL::xid AS xid,
	NULL::oid AS owner
WITH NO DATA;
CREATE UNIQUE INDEX _task_requests_key ON dynamic_tables._task_requests (root, id);

CREATE FUNCTION dynamic_tables.create_task(
	name text,
	body text,
	schedule text DEFAULT NULL,
	condition text DEFAULT NULL,
	after text[] DEFAULT NULL,
	finalize text DEFAULT NULL,
	warehouse text DEFAULT NULL,
	allow_overlapping_execution boolean DEFAULT NULL,
	timeout interval DEFAULT NULL,
	retry_attempts integer DEFAULT NULL,
	suspend_after_failures integer DEFAULT NULL,
	error_integration text DEFAULT NULL,
	success_integration text DEFAULT NULL,
	config jsonb DEFAULT NULL,
	minimum_trigger_interval interval DEFAULT NULL,
	or_replace boolean DEFAULT false,
	if_not_exists boolean DEFAULT false,
	comment text DEFAULT NULL) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_create_task';
COMMENT ON FUNCTION dynamic_tables.create_task IS 'declare a task, which starts suspended';

CREATE FUNCTION dynamic_tables.alter_task(
	name text,
	body text DEFAULT NULL,
	schedule text DEFAULT NULL,
	condition text DEFAULT NULL,
	after text[] DEFAULT NULL,
	finalize text DEFAULT NULL,
	warehouse text DEFAULT NULL,
	allow_overlapping_execution boolean DEFAULT NULL,
	timeout interval DEFAULT NULL,
	retry_attempts integer DEFAULT NULL,
	suspend_after_failures integer DEFAULT NULL,
	error_integration text DEFAULT NULL,
	success_integration text DEFAULT NULL,
	config jsonb DEFAULT NULL,
	minimum_trigger_interval interval DEFAULT NULL,
	comment text DEFAULT NULL,
	unset text[] DEFAULT NULL) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_alter_task';
COMMENT ON FUNCTION dynamic_tables.alter_task IS 'change the options of a task';

CREATE FUNCTION dynamic_tables.drop_task(name text, if_exists boolean DEFAULT false) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_drop_task';
COMMENT ON FUNCTION dynamic_tables.drop_task IS 'drop a task and cut its links';

CREATE FUNCTION dynamic_tables.suspend_task(name text) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_suspend_task';
COMMENT ON FUNCTION dynamic_tables.suspend_task IS 'keep a task from starting';

CREATE FUNCTION dynamic_tables.resume_task(name text, with_dependents boolean DEFAULT false) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_resume_task';
COMMENT ON FUNCTION dynamic_tables.resume_task IS 'let a task start';

CREATE FUNCTION dynamic_tables.execute_task(name text, retry_last boolean DEFAULT false) RETURNS bigint
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_execute_task';
COMMENT ON FUNCTION dynamic_tables.execute_task IS 'start a run once this transaction commits, and return its graph_run_id';

CREATE FUNCTION dynamic_tables.cancel_task(name text) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_cancel_task';
COMMENT ON FUNCTION dynamic_tables.cancel_task IS 'cancel the runs of a task once this transaction commits';

CREATE FUNCTION dynamic_tables.next_run_times(schedule text, after timestamptz DEFAULT now(), count integer DEFAULT 5)
	RETURNS SETOF timestamptz
	LANGUAGE c STABLE STRICT ROWS 5 AS 'MODULE_PATHNAME', 'dt_next_run_times';
COMMENT ON FUNCTION dynamic_tables.next_run_times IS 'when a schedule would fire';

CREATE FUNCTION system$set_return_value(value text) RETURNS text
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_set_return_value';
COMMENT ON FUNCTION system$set_return_value IS 'leave a value for the tasks that run after this one';

CREATE FUNCTION system$get_predecessor_return_value(name text DEFAULT NULL) RETURNS text
	LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'dt_get_predecessor_return_value';
COMMENT ON FUNCTION system$get_predecessor_return_value IS 'the value that a parent of this task left';

CREATE FUNCTION system$get_task_graph_config(path text DEFAULT NULL) RETURNS text
	LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'dt_get_task_graph_config';
COMMENT ON FUNCTION system$get_task_graph_config IS 'the config of this task''s root, or a part of it';

CREATE FUNCTION system$task_runtime_info(key text) RETURNS text
	LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'dt_task_runtime_info';
COMMENT ON FUNCTION system$task_runtime_info IS 'a fact about this run of a task';

CREATE FUNCTION system$task_dependents_enable(name text) RETURNS void
	RETURN dynamic_tables.resume_task(name, true);
COMMENT ON FUNCTION system$task_dependents_enable IS 'resume a task and all that run after it';

CREATE FUNCTION system$user_task_cancel_ongoing_executions(name text) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_cancel_task';
COMMENT ON FUNCTION system$user_task_cancel_ongoing_executions IS 'the same as dynamic_tables.cancel_task';

CREATE FUNCTION dynamic_tables._tasks()
	RETURNS TABLE (
		id oid,
		name text,
		schema_name text,
		owner text,
		state text,
		state_reason text,
		next_scheduled_time timestamptz,
		body text,
		schedule text,
		condition text,
		after text[],
		finalize text,
		warehouse text,
		allow_overlapping_execution boolean,
		timeout interval,
		retry_attempts integer,
		suspend_after_failures integer,
		error_integration text,
		success_integration text,
		config text,
		minimum_trigger_interval interval)
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_tasks';

CREATE VIEW dynamic_tables.tasks AS
SELECT name, schema_name, owner, state, state_reason, schedule, next_scheduled_time, condition, after, finalize,
	warehouse, allow_overlapping_execution, timeout, retry_attempts, suspend_after_failures, error_integration,
	success_integration, config::jsonb, minimum_trigger_interval, body,
	pg_catalog.obj_description(id, 'pg_proc'::name) AS comment, id
FROM dynamic_tables._tasks();
GRANT SELECT ON dynamic_tables.tasks TO PUBLIC;
COMMENT ON VIEW dynamic_tables.tasks IS 'each task and its options';

CREATE TYPE dynamic_tables.task_record AS (
	name text,
	schema_name text,
	state text,
	scheduled_time timestamptz,
	query_start_time timestamptz,
	completed_time timestamptz,
	error_code text,
	error_message text,
	return_value text,
	attempt_number integer,
	run_id bigint,
	graph_run_id bigint,
	scheduled_from text,
	root_task_name text,
	query_text text,
	condition_text text,
	query_id text,
	task_name text,
	started_time timestamptz
);

-- Takes the arguments of task_history().  Applies the limit to each task, and returns the rows in no order.
CREATE FUNCTION dynamic_tables._task_history(text, timestamptz, timestamptz, boolean, integer)
	RETURNS SETOF dynamic_tables.task_record
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_task_history';

CREATE FUNCTION dynamic_tables.task_history(
	task_name text DEFAULT NULL,
	scheduled_time_range_start timestamptz DEFAULT NULL,
	scheduled_time_range_end timestamptz DEFAULT NULL,
	error_only boolean DEFAULT false,
	result_limit integer DEFAULT 100) RETURNS SETOF dynamic_tables.task_record
	LANGUAGE sql
BEGIN ATOMIC
	SELECT * FROM dynamic_tables._task_history($1, $2, $3, $4, $5) AS h
	ORDER BY h.scheduled_time DESC, h.run_id DESC LIMIT $5;
END;
COMMENT ON FUNCTION dynamic_tables.task_history IS 'upcoming and past runs of tasks, newest first';

CREATE FUNCTION dynamic_tables._task_graph_runs()
	RETURNS TABLE (
		graph_run_id bigint,
		name text,
		schema_name text,
		state text,
		scheduled_from text,
		attempt_number integer,
		scheduled_time timestamptz,
		query_start_time timestamptz,
		completed_time timestamptz,
		tasks_total integer,
		tasks_completed integer,
		tasks jsonb,
		first_error_task_name text,
		first_error_code text,
		first_error_message text)
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_task_graph_runs';

CREATE VIEW dynamic_tables.task_graph_runs AS
SELECT *, name AS root_task_name FROM dynamic_tables._task_graph_runs();
GRANT SELECT ON dynamic_tables.task_graph_runs TO PUBLIC;
COMMENT ON VIEW dynamic_tables.task_graph_runs IS 'each run of a graph, and the state of each of its tasks';

