-- The table through which a dump carries the streams' pending changes; see stream/dump_format.h.
-- It never holds a row.  pg_dump computes its rows, and its trigger takes those of a restore.
CREATE TABLE dynamic_tables._pending_changes (
	schema_name text,
	stream_name text,
	number bigint,
	kind text,
	types text[],
	fields text[],
	CONSTRAINT is_empty CHECK (false));
GRANT SELECT, INSERT ON dynamic_tables._pending_changes TO PUBLIC;

CREATE FUNCTION dynamic_tables._compute_pending_changes() RETURNS SETOF dynamic_tables._pending_changes
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_compute_pending_changes';

-- In PL/pgSQL, so that pg_dump goes on if the library's file is gone, or is of another version.
CREATE FUNCTION dynamic_tables._dump_pending_changes() RETURNS SETOF dynamic_tables._pending_changes
	LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	IF EXISTS (SELECT FROM pg_seclabel WHERE provider = 'dynamic_tables' AND strpos(label, '"stream.') > 0) THEN
		RETURN QUERY SELECT * FROM dynamic_tables._compute_pending_changes();
	END IF;
EXCEPTION WHEN undefined_file OR undefined_function OR object_not_in_prerequisite_state THEN
	RAISE WARNING 'the dump does not carry the pending changes of any stream: %', SQLERRM;
END
$$;
-- Default privileges may withhold this, and every pg_dump by a plain role would then fail.
GRANT EXECUTE ON FUNCTION dynamic_tables._compute_pending_changes(), dynamic_tables._dump_pending_changes() TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump('dynamic_tables._pending_changes',
	'UNION ALL SELECT * FROM dynamic_tables._dump_pending_changes()');

CREATE FUNCTION dynamic_tables._restore_pending_changes() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_restore_pending_changes';
CREATE TRIGGER restore BEFORE INSERT ON dynamic_tables._pending_changes
	FOR EACH ROW EXECUTE FUNCTION dynamic_tables._restore_pending_changes();
ALTER TABLE dynamic_tables._pending_changes ENABLE ALWAYS TRIGGER restore;

-- One row for each piece that a restore has brought for a stream that is yet to start; see stream/restored.h.
CREATE MATERIALIZED VIEW dynamic_tables._restored_pieces AS
SELECT NULL::oid AS relid,
	NULL::bigint AS number,
	NULL::bytea AS transactions,
	NULL::bytea AS changes,
	NULL::smallint AS kind,
	NULL::oid AS loader,
	NULL::text[] AS fields
WITH NO DATA;
CREATE UNIQUE INDEX _restored_pieces_key ON dynamic_tables._restored_pieces (relid, number);
ALTER MATERIALIZED VIEW dynamic_tables._restored_pieces
	ALTER transactions SET STORAGE EXTERNAL, ALTER transactions SET STATISTICS 0,
	ALTER changes SET STORAGE EXTERNAL, ALTER changes SET STATISTICS 0, ALTER fields SET STATISTICS 0;

-- One row for each enum value or type that had another OID where a restored stream was made; see stream/former_oids.h.
CREATE MATERIALIZED VIEW dynamic_tables._former_oids AS
SELECT NULL::oid AS relid,
	NULL::oid AS present,
	NULL::oid AS former
WITH NO DATA;
CREATE UNIQUE INDEX _former_oids_key ON dynamic_tables._former_oids (relid, present);

