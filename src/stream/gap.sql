-- One row for each stream that has a gap.  See stream/gap.h.
CREATE MATERIALIZED VIEW dynamic_tables._stream_breaks AS
SELECT NULL::oid AS relid,
	NULL::text AS reason,
	NULL::bytea AS cut
WITH NO DATA;
CREATE UNIQUE INDEX _stream_breaks_key ON dynamic_tables._stream_breaks (relid);

CREATE FUNCTION dynamic_tables.resume_stream(name text) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_resume_stream';
COMMENT ON FUNCTION dynamic_tables.resume_stream IS 'let a stream go on past a gap';

CREATE FUNCTION dynamic_tables._stream_resuming_call(relid oid) RETURNS text
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_stream_resuming_call';

