-- The state of each dynamic table, stream, task and pipe, from which both the view "lineage" and
-- health() are computed.  Nothing here waits for capture or for a lock.

CREATE FUNCTION dynamic_tables._table_facts()
	RETURNS TABLE (
		relid oid,
		own_lag interval,
		has_consumer boolean,
		suspended_by text,
		unread_since timestamptz,
		exceeded_setting text,
		failure text,
		failures bigint,
		last_action text,
		last_code text,
		last_message text,
		last_duration interval)
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_table_facts';

CREATE FUNCTION dynamic_tables._task_facts()
	RETURNS TABLE (id oid, reads oid[], writes oid[], is_executing boolean, has_failed boolean, error text, root_name text)
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_task_facts';

CREATE FUNCTION dynamic_tables._lag_history(relid oid)
	RETURNS TABLE (start_time timestamptz, maximum_lag interval)
	LANGUAGE c STRICT ROWS 120 AS 'MODULE_PATHNAME', 'dt_lag_history';

CREATE FUNCTION dynamic_tables.lag_history(name text)
	RETURNS TABLE (start_time timestamptz, maximum_lag interval)
	LANGUAGE sql
BEGIN ATOMIC
	SELECT * FROM dynamic_tables._lag_history(name::regclass);
END;
COMMENT ON FUNCTION dynamic_tables.lag_history IS 'the greatest lag of a dynamic table in each 15 seconds of the last half hour';

-- A duration for messages, in one unit, such as "90 s".
CREATE FUNCTION dynamic_tables._brief(duration interval) RETURNS text
	LANGUAGE sql IMMUTABLE
	RETURN CASE WHEN duration < '1 second' THEN round(extract(epoch FROM duration) * 1000) || ' ms'
		WHEN duration < '10 seconds' THEN round(extract(epoch FROM duration), 1) || ' s'
		WHEN duration < '2 minutes' THEN round(extract(epoch FROM duration)) || ' s'
		WHEN duration < '2 hours' THEN round(extract(epoch FROM duration) / 60) || ' min'
		WHEN duration < '2 days' THEN round(extract(epoch FROM duration) / 3600) || ' h'
		ELSE round(extract(epoch FROM duration) / 86400) || ' days' END;

-- A number with its noun, such as "2 rows".
CREATE FUNCTION dynamic_tables._counted(number bigint, noun text) RETURNS text
	LANGUAGE sql IMMUTABLE
	RETURN number::text || ' ' || noun || CASE number WHEN 1 THEN '' ELSE 's' END;

-- Every relation, with the identifier and the quoted name by which lineage and health() know it.
CREATE VIEW dynamic_tables._relations AS
SELECT c.oid AS relid,
	'r' || c.oid AS id,
	c.relname::text COLLATE "default" AS name,
	n.nspname::text COLLATE "default" AS schema_name,
	format('%I.%I', n.nspname, c.relname) COLLATE "default" AS object,
	c.relkind,
	c.relowner
FROM pg_catalog.pg_class AS c JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace;

-- The scheduler records a missed lag again every ten minutes while it lasts, so an older record is of
-- no interest.  Without a record, a table is late only once it is a second over its lag, which keeps
-- the shortest lags from flickering.  On a standby no table is late, because a standby does not learn
-- that a table with idle sources is fresh.
CREATE VIEW dynamic_tables._table_states AS
SELECT *,
	CASE WHEN scheduling_state = 'SUSPENDED' THEN 'SUSPENDED'
		WHEN failure = 'UPSTREAM_FAILED' THEN 'BLOCKED'
		WHEN failure IS NOT NULL THEN 'FAILING'
		WHEN data_timestamp IS NULL THEN 'NOT_LOADED'
		WHEN current_lag > own_lag AND (missed_at > data_timestamp OR current_lag > own_lag + '1 second')
			AND NOT pg_is_in_recovery() THEN 'LATE'
		ELSE 'OK' END AS state
FROM dynamic_tables._tables()
	JOIN dynamic_tables._table_facts() USING (relid)
	JOIN dynamic_tables._relations USING (relid)
	LEFT JOIN (SELECT DISTINCT ON (relid) relid, missed_at, cause, detail AS cause_detail, warehouse AS awaited_warehouse
			   FROM dynamic_tables._missed_lags() WHERE missed_at > clock_timestamp() - interval '11 minutes'
			   ORDER BY relid, missed_at DESC) AS latest_miss USING (relid);

CREATE VIEW dynamic_tables._stream_states AS
SELECT *,
	CASE WHEN stale_reason IS NOT NULL THEN 'STALE'
		WHEN pending_changes > 0 AND stale_after - clock_timestamp() < retention / 3 THEN 'EXPIRING'
		ELSE 'OK' END AS state
FROM dynamic_tables._list_streams(wait => false) JOIN dynamic_tables._relations USING (relid);

CREATE VIEW dynamic_tables._task_states AS
SELECT 't' || id AS id, name, schema_name, format('%I.%I', schema_name, name) AS object,
	state_reason, schedule, after, finalize, reads, writes, error,
	quote_ident(schema_name) || '.' || quote_ident(root_name) AS root,
	CASE WHEN t.state = 'SUSPENDED' AND state_reason = 'SUSPENDED_DUE_TO_ERRORS' THEN 'SUSPENDED'
		WHEN has_failed THEN 'FAILING'
		WHEN is_executing THEN 'EXECUTING'
		WHEN t.state = 'SUSPENDED' THEN 'SUSPENDED'
		ELSE 'OK' END AS state
FROM dynamic_tables._tasks() AS t JOIN dynamic_tables._task_facts() USING (id);

CREATE VIEW dynamic_tables._pipe_states AS
SELECT 'p' || id AS id, name, schema_name, format('%I.%I', schema_name, name) AS object,
	target, channels, rows_inserted, rows_rejected, dead_letters,
	CASE WHEN dead_letters > 0 THEN 'DEAD_LETTERS' ELSE 'OK' END AS state
FROM dynamic_tables._pipes_unless_locked();

GRANT SELECT ON dynamic_tables._relations, dynamic_tables._table_states, dynamic_tables._stream_states,
	dynamic_tables._task_states, dynamic_tables._pipe_states TO PUBLIC;

