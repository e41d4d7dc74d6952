CREATE MATERIALIZED VIEW dynamic_tables._streams WITH (fillfactor = 50) AS
SELECT NULL::oid AS relid,
	NULL::bigint AS epoch,
	NULL::bigint AS fingerprint,
	NULL::oid[] AS roots,
	NULL::oid[] AS only_roots,
	NULL::boolean AS inserts_only,
	NULL::bigint AS retention,
	NULL::bigint AS creator,
	NULL::cid AS creator_command,
	NULL::bigint AS consumer,
	NULL::boolean AS initial,
	NULL::timestamptz AS renewed_at
WITH NO DATA;
CREATE UNIQUE INDEX _streams_key ON dynamic_tables._streams (relid);

-- Why streams are stale.  Apart from _streams, so that no statement on a source
-- has to wait for a consumer.
CREATE MATERIALIZED VIEW dynamic_tables._stream_gaps AS
SELECT NULL::oid AS relid,
	NULL::text AS reason
WITH NO DATA;
CREATE INDEX _stream_gaps_key ON dynamic_tables._stream_gaps (relid);

CREATE FUNCTION dynamic_tables.stream_has_data(name text) RETURNS boolean
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_stream_has_data';
COMMENT ON FUNCTION dynamic_tables.stream_has_data IS 'false only if a stream is empty';

CREATE FUNCTION system$stream_has_data(name text) RETURNS boolean
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_stream_has_data';
COMMENT ON FUNCTION system$stream_has_data IS 'false only if a stream is empty';

