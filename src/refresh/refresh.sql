-- One row for each dynamic table.  TableStatus in status.h explains the columns; its partition_hash is
-- "membership" here, and its state_valid is "stores_valid".
CREATE MATERIALIZED VIEW dynamic_tables._status WITH (fillfactor = 50) AS
SELECT NULL::oid AS relid,
	NULL::bigint AS epoch,
	NULL::bigint AS next_batch,
	NULL::oid AS filenode,
	NULL::bigint AS fingerprint,
	NULL::bigint AS membership,
	NULL::boolean AS stores_valid,
	NULL::boolean AS polled,
	NULL::text AS full_reason,
	NULL::timestamptz AS data_timestamp,
	NULL::bigint AS row_count,
	NULL::bigint AS duration,
	NULL::integer AS failures,
	NULL::timestamptz AS failed_at,
	NULL::float8 AS row_cost,
	NULL::float8 AS change_cost,
	NULL::float8 AS earlier_change_cost
WITH NO DATA;
CREATE UNIQUE INDEX _status_key ON dynamic_tables._status (relid);

-- One row for each recorded refresh.  HistoryEntry in history.h explains the columns.
CREATE MATERIALIZED VIEW dynamic_tables._history AS
SELECT NULL::oid AS relid,
	NULL::timestamptz AS start_time,
	NULL::timestamptz AS end_time,
	NULL::timestamptz AS data_timestamp,
	NULL::bigint AS queued,
	NULL::bigint AS rows_inserted,
	NULL::bigint AS rows_deleted,
	NULL::integer AS error_code,
	NULL::smallint AS state,
	NULL::smallint AS trigger,
	NULL::smallint AS action,
	NULL::text AS message
WITH NO DATA;
CREATE INDEX _history_key ON dynamic_tables._history (relid, start_time);

-- An error message can quote a row, so keep the messages out of pg_statistic.
ALTER MATERIALIZED VIEW dynamic_tables._history ALTER message SET STATISTICS 0;

CREATE TYPE dynamic_tables.refresh_record AS (
	name text,
	schema_name text,
	state text,
	state_code text,
	state_message text,
	refresh_trigger text,
	refresh_action text,
	data_timestamp timestamptz,
	refresh_start_time timestamptz,
	refresh_end_time timestamptz,
	queued interval,
	rows_inserted bigint,
	rows_deleted bigint
);

CREATE FUNCTION dynamic_tables.refresh(name text) RETURNS dynamic_tables.refresh_record
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_refresh';
COMMENT ON FUNCTION dynamic_tables.refresh IS 'bring a dynamic table and its ancestors up to date';

CREATE FUNCTION dynamic_tables.verify(name text)
	RETURNS TABLE (difference text, copies bigint, row_text text)
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_verify';
COMMENT ON FUNCTION dynamic_tables.verify IS 'refresh a dynamic table and list the rows in which it differs from its query';

-- These are overloads, not further arguments with defaults, since users' views and grants can name the
-- functions above.
CREATE FUNCTION dynamic_tables.refresh(name text, recompute boolean) RETURNS dynamic_tables.refresh_record
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_refresh';
COMMENT ON FUNCTION dynamic_tables.refresh(text, boolean) IS 'refresh a dynamic table, and if asked, run its whole query and rebuild its state';

CREATE FUNCTION dynamic_tables.verify(name text, repair boolean)
	RETURNS TABLE (difference text, copies bigint, row_text text)
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_verify';
COMMENT ON FUNCTION dynamic_tables.verify(text, boolean) IS 'list the rows in which a dynamic table differs from its query, and if asked, mend them';
