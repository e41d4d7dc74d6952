-- The relations that a view or a dynamic table reads, through any views.
CREATE FUNCTION dynamic_tables._inputs_of(reader oid) RETURNS oid[]
	LANGUAGE sql STABLE
	RETURN ARRAY(
		WITH RECURSIVE named (relid, is_end) AS (
			SELECT reader, false
			UNION
			SELECT c.oid, c.relkind <> 'v'
			FROM named
				JOIN pg_catalog.pg_rewrite AS r ON r.ev_class = named.relid AND r.ev_type = '1'
				JOIN pg_catalog.pg_depend AS d ON d.classid = 'pg_catalog.pg_rewrite'::regclass AND d.objid = r.oid
				JOIN pg_catalog.pg_class AS c ON d.refclassid = 'pg_catalog.pg_class'::regclass AND c.oid = d.refobjid
			WHERE NOT named.is_end AND c.oid <> named.relid AND c.relkind IN ('r', 'p', 'f', 'm', 'v'))
		SELECT relid FROM named WHERE is_end);

-- The planner's estimates for these queries are high enough to set off JIT compilation, which would
-- take far longer than the queries do.
CREATE FUNCTION dynamic_tables._lineage()
	RETURNS TABLE (
		id text,
		kind text,
		name text,
		schema_name text,
		object text,
		state text,
		severity text,
		target_lag text,
		effective_lag interval,
		current_lag interval,
		summary text,
		error text,
		inputs text[])
	LANGUAGE sql SET jit = off ROWS 100
BEGIN ATOMIC
	WITH tables AS MATERIALIZED (TABLE dynamic_tables._table_states),
	streams AS MATERIALIZED (TABLE dynamic_tables._stream_states),
	tasks AS MATERIALIZED (TABLE dynamic_tables._task_states),
	pipes AS MATERIALIZED (TABLE dynamic_tables._pipe_states),
	edges (input, consumer) AS (
		SELECT 'r' || input, id FROM tables, unnest(dynamic_tables._inputs_of(relid)) AS input
		UNION SELECT 'r' || source::oid, id FROM streams
		UNION SELECT 'r' || input, v.id
			FROM streams JOIN dynamic_tables._relations AS v ON v.relid = source AND v.relkind = 'v',
				unnest(dynamic_tables._inputs_of(v.relid)) AS input
		UNION SELECT 'r' || input, id FROM tasks, unnest(reads) AS input
		UNION SELECT id, 'r' || output FROM tasks, unnest(writes) AS output
		UNION SELECT pipes.id, r.id FROM pipes JOIN dynamic_tables._relations AS r ON r.object = target
		UNION SELECT parent.id, child.id
			FROM tasks AS child JOIN tasks AS parent ON parent.schema_name = child.schema_name
				AND parent.name = ANY (child.after || child.finalize)),
	ours AS (
		SELECT id, 'DYNAMIC_TABLE' AS kind, name, schema_name, object, state,
			CASE WHEN state = 'FAILING' OR state_reason IN ('SUSPENDED_DUE_TO_ERRORS', 'OWNER_CHANGED') THEN 'ERROR'
				WHEN state IN ('SUSPENDED', 'BLOCKED', 'LATE') THEN 'WARNING' END AS severity,
			target_lag, effective_lag, current_lag,
			concat_ws(', ', 'lag ' || dynamic_tables._brief(current_lag), 'target ' || target_lag) AS detail,
			CASE WHEN failure IS NOT NULL THEN last_message END AS error
		FROM tables
		UNION ALL
		SELECT id, 'STREAM', name, schema_name, object, state,
			CASE state WHEN 'STALE' THEN 'ERROR' WHEN 'EXPIRING' THEN 'WARNING' END, NULL, NULL, NULL,
			dynamic_tables._counted(pending_changes, 'pending change'), stale_reason
		FROM streams
		UNION ALL
		SELECT id, 'TASK', name, schema_name, object, state,
			CASE WHEN state = 'FAILING' OR state_reason IN ('SUSPENDED_DUE_TO_ERRORS', 'OWNER_CHANGED') THEN 'ERROR' END, NULL, NULL, NULL,
			'schedule ' || schedule, error
		FROM tasks
		UNION ALL
		SELECT id, 'PIPE', name, schema_name, object, state, CASE state WHEN 'DEAD_LETTERS' THEN 'WARNING' END, NULL, NULL, NULL,
			concat_ws(', ', dynamic_tables._counted(channels, 'channel'), dynamic_tables._counted(rows_inserted, 'row')), NULL
		FROM pipes),
	nodes AS (
		TABLE ours
		UNION ALL
		SELECT id,
			CASE relkind WHEN 'v' THEN 'VIEW' WHEN 'm' THEN 'MATERIALIZED_VIEW' WHEN 'f' THEN 'FOREIGN_TABLE' ELSE 'TABLE' END,
			name, schema_name, object, NULL, NULL, NULL, NULL, NULL, NULL, NULL
		FROM (SELECT input FROM edges UNION SELECT consumer FROM edges EXCEPT SELECT id FROM ours) AS other (node)
			JOIN dynamic_tables._relations ON relid = substr(node, 2)::oid AND id = node
		WHERE pg_has_role(relowner, 'USAGE') OR pg_has_role('pg_read_all_stats', 'USAGE') OR has_table_privilege(relid, 'SELECT'))
	SELECT id, kind, name, schema_name, object, state, severity, target_lag, effective_lag, current_lag,
		concat_ws(', ', lower(replace(kind, '_', ' ')), state, detail), error, coalesce(inputs, '{}')
	FROM nodes LEFT JOIN (SELECT consumer, array_agg(input ORDER BY input) FROM edges
						  WHERE input IN (SELECT id FROM nodes) GROUP BY consumer) AS visible (id, inputs) USING (id);
END;

CREATE VIEW dynamic_tables.lineage AS SELECT * FROM dynamic_tables._lineage();
GRANT SELECT ON dynamic_tables.lineage TO PUBLIC;
COMMENT ON VIEW dynamic_tables.lineage IS 'each source, pipe, dynamic table, stream and task, with its state and its inputs';

CREATE FUNCTION dynamic_tables._graph_json() RETURNS json
	LANGUAGE sql
BEGIN ATOMIC
	WITH nodes AS (
		SELECT id, kind, name, schema_name, object, state, severity, target_lag,
			extract(epoch FROM effective_lag) AS effective_lag_seconds,
			extract(epoch FROM current_lag) AS current_lag_seconds, summary, error, inputs
		FROM dynamic_tables.lineage)
	SELECT json_build_object(
		'nodes', (SELECT coalesce(json_agg(nodes ORDER BY object COLLATE "C", id), '[]') FROM nodes),
		'edges', (SELECT coalesce(json_agg(json_build_object('from', input, 'to', id) ORDER BY input, id), '[]')
				  FROM nodes, unnest(inputs) AS input));
END;

CREATE FUNCTION dynamic_tables.graph(format text DEFAULT 'text') RETURNS text
	LANGUAGE c SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME', 'dt_graph';
COMMENT ON FUNCTION dynamic_tables.graph IS 'what feeds what, as text, mermaid, dot or json';

