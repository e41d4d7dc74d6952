CREATE FUNCTION dynamic_tables.create_warehouse(
	name text,
	max_workers integer DEFAULT 1,
	settings jsonb DEFAULT NULL,
	comment text DEFAULT NULL,
	or_replace boolean DEFAULT false,
	if_not_exists boolean DEFAULT false) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_create_warehouse';
COMMENT ON FUNCTION dynamic_tables.create_warehouse IS 'declare a pool of workers with settings of its own';

CREATE FUNCTION dynamic_tables.alter_warehouse(
	name text,
	max_workers integer DEFAULT NULL,
	settings jsonb DEFAULT NULL,
	comment text DEFAULT NULL) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_alter_warehouse';
COMMENT ON FUNCTION dynamic_tables.alter_warehouse IS 'change the size or the settings of a warehouse';

CREATE FUNCTION dynamic_tables.drop_warehouse(name text, if_exists boolean DEFAULT false) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_drop_warehouse';
COMMENT ON FUNCTION dynamic_tables.drop_warehouse IS 'drop a warehouse that nothing uses';

CREATE FUNCTION dynamic_tables._warehouse_load(name text)
	RETURNS TABLE (workers integer, running integer, queued integer, lacks_slot boolean, default_size integer)
	LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'dt_warehouse_load';

CREATE VIEW dynamic_tables.warehouses AS
WITH declared AS (
	SELECT s.srvname::text COLLATE "default" AS name, s.oid, s.srvowner, s.srvoptions
	FROM pg_catalog.pg_foreign_server AS s
		JOIN pg_catalog.pg_foreign_data_wrapper AS w ON w.oid = s.srvfdw AND w.fdwname = 'dynamic_tables_warehouse')
SELECT name,
	pg_catalog.pg_get_userbyid(srvowner)::text COLLATE "default" AS owner,
	coalesce((SELECT option_value::integer FROM pg_catalog.pg_options_to_table(srvoptions)
			  WHERE option_name = 'max_workers'), default_size) AS max_workers,
	coalesce((SELECT option_value::jsonb FROM pg_catalog.pg_options_to_table(srvoptions)
			  WHERE option_name = 'settings'), '{}') AS settings,
	CASE WHEN workers > 0 OR queued > 0 THEN 'STARTED' ELSE 'SUSPENDED' END AS state,
	CASE WHEN lacks_slot THEN 'work is queued because max_worker_processes is too low' END AS state_reason,
	workers,
	running,
	queued,
	pg_catalog.obj_description(oid, 'pg_foreign_server'::name) AS comment
FROM declared FULL JOIN (VALUES ('default')) AS implicit (name) USING (name),
	dynamic_tables._warehouse_load(name);
GRANT SELECT ON dynamic_tables.warehouses TO PUBLIC;
COMMENT ON VIEW dynamic_tables.warehouses IS 'each warehouse, and how busy it is';

CREATE FUNCTION dynamic_tables._warehouse_usage()
	RETURNS TABLE (
		warehouse text,
		name text,
		schema_name text,
		kind text,
		runs bigint,
		busy_seconds double precision,
		cpu_seconds double precision,
		queued_seconds double precision,
		since timestamptz)
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_warehouse_usage';

CREATE VIEW dynamic_tables.warehouse_usage AS SELECT * FROM dynamic_tables._warehouse_usage();
GRANT SELECT ON dynamic_tables.warehouse_usage TO PUBLIC;
COMMENT ON VIEW dynamic_tables.warehouse_usage IS 'the time that each dynamic table and task has taken of each warehouse';

-- A private table: one row for each recorded miss of a target lag.  missed_lag.c lists the columns in this order.
CREATE MATERIALIZED VIEW dynamic_tables._misses AS
SELECT NULL::oid AS relid,
	NULL::timestamptz AS missed_at,
	NULL::timestamptz AS data_timestamp,
	NULL::text AS target_lag,
	NULL::text AS cause,
	NULL::text AS warehouse,
	NULL::text AS detail
WITH NO DATA;
CREATE INDEX _misses_key ON dynamic_tables._misses (relid, missed_at);

CREATE FUNCTION dynamic_tables._missed_lags()
	RETURNS TABLE (
		relid oid,
		missed_at timestamptz,
		data_timestamp timestamptz,
		target_lag text,
		cause text,
		warehouse text,
		detail text)
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_missed_lags';

CREATE VIEW dynamic_tables.missed_lags AS
SELECT c.relname::text COLLATE "default" AS name,
	n.nspname::text COLLATE "default" AS schema_name,
	m.missed_at,
	m.target_lag,
	m.data_timestamp,
	m.cause,
	m.detail,
	m.warehouse
FROM dynamic_tables._missed_lags() AS m
	JOIN pg_catalog.pg_class AS c ON c.oid = m.relid
	JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace;
GRANT SELECT ON dynamic_tables.missed_lags TO PUBLIC;
COMMENT ON VIEW dynamic_tables.missed_lags IS 'when each dynamic table fell behind its target lag, and why';

