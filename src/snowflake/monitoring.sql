
-- SHOW, DESCRIBE and INFORMATION_SCHEMA, with Snowflake's columns.

-- A name as Snowflake would store it: in capitals, unless it must have been quoted.
CREATE FUNCTION dynamic_tables.sf_name(text) RETURNS text
	IMMUTABLE PARALLEL SAFE RETURN CASE WHEN $1 ~ '^[a-z_][a-z0-9_$]*$' THEN upper($1 COLLATE "C") ELSE $1 END;

-- The database that the script last named, or else the current one.
CREATE FUNCTION dynamic_tables.sf_database() RETURNS text
	RETURN dynamic_tables.sf_name(coalesce(nullif(current_setting('snowflake.database', true), ''), current_database()));

-- Does a name of one to three parts, in any letter case, fit an object?
CREATE FUNCTION dynamic_tables.sf_fits(wanted text, schema_name text, name text) RETURNS boolean
	IMMUTABLE
	RETURN wanted IS NULL OR lower(wanted) = lower(name) OR
		(SELECT lower(parts[cardinality(parts)]) = lower(name) AND coalesce(lower(parts[cardinality(parts) - 1]) = lower(schema_name), true)
		 FROM parse_ident(wanted, false) AS parts);

CREATE FUNCTION dynamic_tables.sf_lag_seconds(text) RETURNS numeric
	RETURN CASE WHEN $1 NOT IN ('DOWNSTREAM', 'MANUAL') THEN trim_scale(extract(epoch FROM $1::interval)) END;

CREATE VIEW dynamic_tables.sf_show_dynamic_tables AS
SELECT dynamic_tables.sf_name(name) AS name,
	dynamic_tables.sf_database() AS database_name,
	dynamic_tables.sf_name(schema_name) AS schema_name,
	rows,
	bytes,
	dynamic_tables.sf_name(owner) AS owner,
	nullif(target_lag, 'MANUAL') AS target_lag,
	CASE target_lag WHEN 'MANUAL' THEN 'DISABLE' ELSE 'ENABLE' END AS scheduler,
	refresh_mode,
	refresh_mode_reason,
	dynamic_tables.sf_name(warehouse) AS warehouse,
	comment,
	btrim(regexp_replace(query, '\n\s*', ' ', 'g')) AS text,
	scheduling_state,
	data_timestamp,
	dynamic_tables.sf_name(initialization_warehouse) AS initialization_warehouse,
	NULL::timestamptz AS created_on
FROM dynamic_tables.tables;

CREATE VIEW dynamic_tables.sf_show_streams AS
SELECT dynamic_tables.sf_name(s.name) AS name,
	dynamic_tables.sf_database() AS database_name,
	dynamic_tables.sf_name(s.schema_name) AS schema_name,
	dynamic_tables.sf_name(s.owner) AS owner,
	s.comment,
	concat_ws('.', dynamic_tables.sf_database(), dynamic_tables.sf_name(n.nspname), dynamic_tables.sf_name(c.relname)) AS table_name,
	CASE c.relkind WHEN 'v' THEN 'View' WHEN 'm' THEN 'Dynamic Table' ELSE 'Table' END AS source_type,
	'DELTA' AS type,
	s.stale,
	s.mode,
	s.stale_after,
	s.stale_reason AS invalid_reason,
	s.relid::oid AS id,
	NULL::timestamptz AS created_on
FROM dynamic_tables.streams AS s
	LEFT JOIN pg_catalog.pg_class AS c ON c.oid = s.source_relid::oid
	LEFT JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace;

CREATE VIEW dynamic_tables.sf_show_tasks AS
SELECT dynamic_tables.sf_name(name) AS name,
	id,
	dynamic_tables.sf_database() AS database_name,
	dynamic_tables.sf_name(schema_name) AS schema_name,
	dynamic_tables.sf_name(owner) AS owner,
	comment,
	dynamic_tables.sf_name(warehouse) AS warehouse,
	schedule,
	to_jsonb(ARRAY(SELECT concat_ws('.', dynamic_tables.sf_database(), dynamic_tables.sf_name(schema_name), dynamic_tables.sf_name(parent))
				   FROM unnest(after) AS parent)) AS predecessors,
	lower(state) AS state,
	btrim(body, E'\n') AS definition,
	condition,
	allow_overlapping_execution,
	dynamic_tables.sf_name(error_integration) AS error_integration,
	config,
	state_reason AS last_suspended_reason,
	NULL::timestamptz AS created_on
FROM dynamic_tables.tasks;

CREATE VIEW dynamic_tables.sf_show_warehouses AS
SELECT dynamic_tables.sf_name(w.name) AS name,
	w.state,
	CASE WHEN max_workers < 2 THEN 'X-Small' WHEN max_workers < 4 THEN 'Small' WHEN max_workers < 8 THEN 'Medium' ELSE 'Large' END AS size,
	w.max_workers,
	w.running,
	w.queued,
	dynamic_tables.sf_name(w.owner) AS owner,
	w.comment,
	coalesce(s.oid, 0::oid) AS id
FROM dynamic_tables.warehouses AS w LEFT JOIN pg_catalog.pg_foreign_server AS s ON s.srvname = w.name::name;

-- The comment of a schema that a script created ends with this, which tells it from a schema of the
-- same name that was there before.
CREATE FUNCTION dynamic_tables.sf_schema_mark() RETURNS text IMMUTABLE RETURN '(Created by a Snowflake script.)';

CREATE VIEW dynamic_tables.sf_show_schemas AS
SELECT dynamic_tables.sf_name(nspname) AS name,
	dynamic_tables.sf_database() AS database_name,
	dynamic_tables.sf_name(pg_get_userbyid(nspowner)) AS owner,
	nullif(rtrim(replace(obj_description(oid, 'pg_namespace'::name), dynamic_tables.sf_schema_mark(), '')), '') AS comment
FROM pg_catalog.pg_namespace
WHERE nspname !~ '^(pg_|information_schema$|dynamic_tables$)';

CREATE VIEW dynamic_tables.sf_show_relations AS
SELECT dynamic_tables.sf_name(relname) AS name,
	dynamic_tables.sf_database() AS database_name,
	dynamic_tables.sf_name(nspname) AS schema_name,
	CASE relkind WHEN 'v' THEN 'VIEW' WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'TABLE' END AS kind,
	obj_description(c.oid, 'pg_class'::name) AS comment,
	dynamic_tables.sf_name(pg_get_userbyid(relowner)) AS owner
FROM pg_catalog.pg_class AS c JOIN pg_catalog.pg_namespace AS n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm') AND nspname !~ '^(pg_|information_schema$|dynamic_tables$)';
CREATE VIEW dynamic_tables.sf_show_tables AS SELECT * FROM dynamic_tables.sf_show_relations WHERE kind <> 'VIEW';
CREATE VIEW dynamic_tables.sf_show_views AS SELECT * FROM dynamic_tables.sf_show_relations WHERE kind <> 'TABLE';

CREATE FUNCTION dynamic_tables.sf_describe(relation regclass)
	RETURNS TABLE (name text, type text, kind text, "null?" text, "default" text, comment text)
BEGIN ATOMIC
	SELECT dynamic_tables.sf_name(attname), format_type(atttypid, atttypmod), 'COLUMN', CASE WHEN attnotnull THEN 'N' ELSE 'Y' END,
		pg_get_expr(adbin, adrelid), col_description(attrelid, attnum)
	FROM pg_catalog.pg_attribute LEFT JOIN pg_catalog.pg_attrdef ON adrelid = attrelid AND adnum = attnum
	WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped
	ORDER BY attnum;
END;

CREATE VIEW dynamic_tables.sf_refreshes AS
SELECT dynamic_tables.sf_name(h.name) AS name,
	dynamic_tables.sf_name(h.schema_name) AS schema_name,
	dynamic_tables.sf_database() AS database_name,
	concat_ws('.', dynamic_tables.sf_database(), dynamic_tables.sf_name(h.schema_name), dynamic_tables.sf_name(h.name)) AS qualified_name,
	h.state,
	h.state_code,
	h.state_message,
	md5(concat_ws('.', h.schema_name, h.name, extract(epoch FROM h.refresh_start_time)))::uuid::text AS query_id,
	h.data_timestamp,
	h.refresh_start_time,
	h.refresh_end_time,
	NULL::timestamptz AS completion_target,
	jsonb_build_object('numInsertedRows', h.rows_inserted, 'numDeletedRows', h.rows_deleted, 'numCopiedRows', 0,
		'queuedTimeMs', round(extract(epoch FROM h.queued) * 1000),
		'executionTimeMs', round(extract(epoch FROM h.refresh_end_time - h.refresh_start_time) * 1000)) AS statistics,
	h.refresh_action,
	CASE h.refresh_action WHEN 'REINITIALIZE' THEN h.state_message END AS reinit_reason,
	h.refresh_trigger,
	dynamic_tables.sf_lag_seconds(t.target_lag) AS target_lag_sec,
	dynamic_tables.sf_name(t.warehouse) AS warehouse
FROM dynamic_tables.refresh_history(result_limit => NULL) AS h LEFT JOIN dynamic_tables.tables AS t USING (name, schema_name);

-- A prefix of a name may begin with the database, the schema or the table.
CREATE FUNCTION dynamic_tables.sf_refresh_history(
	data_timestamp_start timestamptz DEFAULT NULL,
	data_timestamp_end timestamptz DEFAULT NULL,
	result_limit integer DEFAULT 100,
	name text DEFAULT NULL,
	name_prefix text DEFAULT NULL,
	error_only boolean DEFAULT false) RETURNS SETOF dynamic_tables.sf_refreshes
BEGIN ATOMIC
	SELECT h.* FROM dynamic_tables.sf_refreshes AS h, lower(replace($5, '"', '')) AS prefix
	WHERE coalesce(h.data_timestamp, h.refresh_start_time) BETWEEN coalesce($1, '-infinity') AND coalesce($2, 'infinity')
		AND dynamic_tables.sf_fits($4, h.schema_name, h.name)
		AND (NOT $6 OR h.state <> 'SUCCEEDED')
		AND (prefix IS NULL OR starts_with(lower(h.qualified_name), prefix) OR starts_with(lower(h.name), prefix)
			 OR starts_with(lower(h.schema_name || '.' || h.name), CASE WHEN prefix LIKE '%.%.%' OR
					prefix LIKE '%.%' AND to_regnamespace(quote_ident(split_part(prefix, '.', 1))) IS NULL
				THEN substr(prefix, strpos(prefix, '.') + 1) ELSE prefix END))
	ORDER BY h.refresh_start_time DESC LIMIT $3;
END;

CREATE VIEW dynamic_tables.sf_dynamic_table_states AS
SELECT dynamic_tables.sf_name(t.name) AS name,
	dynamic_tables.sf_name(t.schema_name) AS schema_name,
	dynamic_tables.sf_database() AS database_name,
	concat_ws('.', dynamic_tables.sf_database(), dynamic_tables.sf_name(t.schema_name), dynamic_tables.sf_name(t.name)) AS qualified_name,
	dynamic_tables.sf_lag_seconds(t.target_lag) AS target_lag_sec,
	CASE t.target_lag WHEN 'DOWNSTREAM' THEN 'DOWNSTREAM' WHEN 'MANUAL' THEN NULL ELSE 'USER_DEFINED' END AS target_lag_type,
	jsonb_strip_nulls(jsonb_build_object('state', t.scheduling_state, 'reason_code', t.state_reason)) AS scheduling_state,
	NULL::numeric AS mean_lag_sec,
	extract(epoch FROM t.maximum_lag) AS maximum_lag_sec,
	NULL::numeric AS time_above_target_lag_sec,
	t.time_within_target_lag_ratio,
	t.data_timestamp AS latest_data_timestamp,
	h.state AS last_completed_refresh_state,
	h.state_code AS last_completed_refresh_state_code,
	h.state_message AS last_completed_refresh_state_message,
	CASE t.target_lag WHEN 'MANUAL' THEN 'DISABLE' ELSE 'ENABLE' END AS scheduler,
	t.target_lag,
	t.refresh_mode,
	t.refresh_mode_reason,
	t.data_timestamp,
	dynamic_tables.sf_name(t.warehouse) AS warehouse,
	t.query AS query_text,
	t.relid::oid AS id
FROM dynamic_tables.tables AS t
	LEFT JOIN LATERAL dynamic_tables.refresh_history(format('%I.%I', t.schema_name, t.name), result_limit => 1) AS h ON true;

CREATE FUNCTION dynamic_tables.sf_dynamic_tables(name text DEFAULT NULL, result_limit integer DEFAULT 100)
	RETURNS SETOF dynamic_tables.sf_dynamic_table_states
BEGIN ATOMIC
	SELECT * FROM dynamic_tables.sf_dynamic_table_states AS t
	WHERE dynamic_tables.sf_fits($1, t.schema_name, t.name) ORDER BY t.qualified_name LIMIT $2;
END;

-- No history of the graph is kept, so this returns the present graph.
CREATE FUNCTION dynamic_tables.sf_graph_history()
	RETURNS TABLE (name text, schema_name text, database_name text, qualified_name text, inputs jsonb, target_lag_type text,
		target_lag_sec numeric, query_text text, valid_to timestamptz, scheduling_state jsonb, valid_from timestamptz)
BEGIN ATOMIC
	SELECT t.name, t.schema_name, t.database_name, t.qualified_name,
		(SELECT coalesce(jsonb_agg(DISTINCT jsonb_build_object(
				'name', concat_ws('.', t.database_name, dynamic_tables.sf_name(n.nspname), dynamic_tables.sf_name(c.relname)),
				'kind', CASE c.relkind WHEN 'v' THEN 'VIEW' WHEN 'm' THEN 'DYNAMIC_TABLE' ELSE 'TABLE' END)), '[]')
		 FROM pg_catalog.pg_rewrite AS r
			JOIN pg_catalog.pg_depend AS d ON d.classid = r.tableoid AND d.objid = r.oid
			JOIN pg_catalog.pg_class AS c ON d.refclassid = c.tableoid AND d.refobjid = c.oid
			JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace
		 WHERE r.ev_class = t.id AND c.oid <> t.id),
		t.target_lag_type, t.target_lag_sec, t.query_text, NULL::timestamptz,
		replace(t.scheduling_state::text, '"RUNNING"', '"ACTIVE"')::jsonb, NULL::timestamptz
	FROM dynamic_tables.sf_dynamic_table_states AS t;
END;

CREATE VIEW dynamic_tables.sf_task_runs AS
SELECT h.query_id,
	dynamic_tables.sf_name(h.name) AS name,
	dynamic_tables.sf_database() AS database_name,
	dynamic_tables.sf_name(h.schema_name) AS schema_name,
	btrim(h.query_text, E'\n') AS query_text,
	h.condition_text,
	h.state,
	h.error_code,
	h.error_message,
	h.scheduled_time,
	h.query_start_time,
	root.next_scheduled_time,
	h.completed_time,
	root.id::text AS root_task_id,
	h.run_id,
	h.return_value,
	h.scheduled_from,
	h.attempt_number,
	h.graph_run_id::text AS graph_run_group_id,
	dynamic_tables.sf_name(h.name) AS task_name,
	h.started_time
FROM dynamic_tables.task_history(result_limit => NULL) AS h
	LEFT JOIN dynamic_tables.tasks AS root ON root.name = h.root_task_name AND root.schema_name = h.schema_name;

CREATE FUNCTION dynamic_tables.sf_task_history(
	scheduled_time_range_start timestamptz DEFAULT NULL,
	scheduled_time_range_end timestamptz DEFAULT NULL,
	result_limit integer DEFAULT 100,
	task_name text DEFAULT NULL,
	error_only boolean DEFAULT false,
	root_task_id text DEFAULT NULL,
	schema_name text DEFAULT NULL,
	database_name text DEFAULT NULL) RETURNS SETOF dynamic_tables.sf_task_runs
BEGIN ATOMIC
	SELECT * FROM dynamic_tables.sf_task_runs AS h
	WHERE h.scheduled_time BETWEEN coalesce($1, '-infinity') AND coalesce($2, 'infinity')
		AND dynamic_tables.sf_fits($4, h.schema_name, h.name)
		AND (NOT $5 OR h.state IN ('FAILED', 'FAILED_AND_AUTO_SUSPENDED', 'CANCELLED'))
		AND ($6 IS NULL OR h.root_task_id = $6)
		AND dynamic_tables.sf_fits($7, NULL, h.schema_name)
	ORDER BY h.scheduled_time DESC, h.run_id DESC LIMIT $3;
END;

CREATE VIEW dynamic_tables.sf_graph_runs AS
SELECT dynamic_tables.sf_name(name) AS root_task_name,
	dynamic_tables.sf_database() AS database_name,
	dynamic_tables.sf_name(schema_name) AS schema_name,
	state,
	scheduled_from,
	dynamic_tables.sf_name(first_error_task_name) AS first_error_task_name,
	first_error_code,
	first_error_message,
	scheduled_time,
	query_start_time,
	completed_time,
	attempt_number,
	graph_run_id::text AS graph_run_group_id
FROM dynamic_tables.task_graph_runs;

CREATE FUNCTION dynamic_tables.sf_current_task_graphs(result_limit integer DEFAULT 1000, root_task_name text DEFAULT NULL)
	RETURNS SETOF dynamic_tables.sf_graph_runs
BEGIN ATOMIC
	SELECT * FROM dynamic_tables.sf_graph_runs AS r
	WHERE r.completed_time IS NULL AND dynamic_tables.sf_fits($2, r.schema_name, r.root_task_name)
	ORDER BY r.scheduled_time DESC LIMIT $1;
END;

CREATE FUNCTION dynamic_tables.sf_complete_task_graphs(
	result_limit integer DEFAULT 1000,
	root_task_name text DEFAULT NULL,
	error_only boolean DEFAULT false) RETURNS SETOF dynamic_tables.sf_graph_runs
BEGIN ATOMIC
	SELECT * FROM dynamic_tables.sf_graph_runs AS r
	WHERE r.completed_time IS NOT NULL AND dynamic_tables.sf_fits($2, r.schema_name, r.root_task_name)
		AND (NOT $3 OR r.state IN ('FAILED', 'CANCELLED'))
	ORDER BY r.completed_time DESC LIMIT $1;
END;

CREATE FUNCTION dynamic_tables.sf_task_dependents(task_name text, recursive boolean DEFAULT true)
	RETURNS SETOF dynamic_tables.sf_show_tasks
BEGIN ATOMIC
	WITH RECURSIVE found AS (
		SELECT t.id, t.name, t.schema_name, true AS descends FROM dynamic_tables.tasks AS t
		WHERE dynamic_tables.sf_fits($1, t.schema_name, t.name)
		UNION
		SELECT t.id, t.name, t.schema_name, $2 FROM found JOIN dynamic_tables.tasks AS t
			ON t.schema_name = found.schema_name AND (found.name = ANY (t.after) OR found.name = t.finalize)
		WHERE found.descends)
	SELECT * FROM dynamic_tables.sf_show_tasks AS t WHERE t.id IN (SELECT id FROM found);
END;

GRANT SELECT ON dynamic_tables.sf_show_dynamic_tables, dynamic_tables.sf_show_streams, dynamic_tables.sf_show_tasks,
	dynamic_tables.sf_show_warehouses, dynamic_tables.sf_show_schemas, dynamic_tables.sf_show_tables, dynamic_tables.sf_show_views,
	dynamic_tables.sf_refreshes, dynamic_tables.sf_dynamic_table_states, dynamic_tables.sf_task_runs, dynamic_tables.sf_graph_runs TO PUBLIC;
