-- One row for each of the latest ends of an epoch.  See capture/breaks.h.
CREATE MATERIALIZED VIEW dynamic_tables._log_breaks AS
SELECT NULL::oid AS number,
	NULL::bigint AS former_epoch,
	NULL::pg_lsn AS ended,
	NULL::bigint AS last_xid,
	NULL::boolean AS sealed,
	NULL::boolean AS copied,
	NULL::boolean AS writers,
	NULL::bigint AS epoch,
	NULL::pg_lsn AS began,
	NULL::bytea AS cut
WITH NO DATA;
CREATE UNIQUE INDEX _log_breaks_key ON dynamic_tables._log_breaks (number);

