-- The relations whose names begin with an underscore are the extension's private
-- tables (catalog/private_table.h).  They are materialized views so that no
-- publication carries them, and stay unpopulated so that no role can read them.
-- The library checks their columns against catalog/layout.c.

-- One row for each batch of changes; see log.h.  "transactions" holds the batch's runs.
CREATE MATERIALIZED VIEW dynamic_tables._change_log
	WITH (autovacuum_vacuum_scale_factor = 0.05) AS
SELECT NULL::oid AS source,
	NULL::bigint AS batch,
	NULL::bytea AS transactions,
	NULL::bytea AS changes,
	NULL::timestamptz AS logged_at
WITH NO DATA;
CREATE UNIQUE INDEX _change_log_key ON dynamic_tables._change_log (source, batch);

-- A batch is soon read and deleted, so compressing it would not pay.  Statistics
-- are off so that no sample of users' rows shows in pg_stats.
ALTER MATERIALIZED VIEW dynamic_tables._change_log
	ALTER transactions SET STORAGE EXTERNAL, ALTER transactions SET STATISTICS 0,
	ALTER changes SET STORAGE EXTERNAL, ALTER changes SET STATISTICS 0;

-- One row for each offset; see offset.h.  The columns named "left_..." describe a
-- detached partition.  Refreshes keep updating these rows, so pages leave room.
CREATE MATERIALIZED VIEW dynamic_tables._offsets WITH (fillfactor = 50) AS
SELECT NULL::oid AS consumer,
	NULL::oid AS source,
	NULL::bigint AS epoch,
	NULL::bigint AS batch,
	NULL::oid AS filenode,
	NULL::bytea AS cut,
	NULL::smallint AS dropped,
	NULL::pg_lsn AS left_at,
	NULL::bigint AS left_by,
	NULL::text AS left_layouts,
	NULL::bytea AS left_rows
WITH NO DATA;
CREATE UNIQUE INDEX _offsets_key ON dynamic_tables._offsets (consumer, source, left_at);
CREATE INDEX _offsets_source ON dynamic_tables._offsets (source);
ALTER MATERIALIZED VIEW dynamic_tables._offsets
	ALTER left_rows SET STORAGE EXTERNAL, ALTER left_rows SET STATISTICS 0;

