-- Each pipe is a function that returns this type, and so depends on the extension.
CREATE TYPE dynamic_tables.pipe AS (target regclass);

CREATE FUNCTION dynamic_tables.create_pipe(
	name text,
	target text,
	on_error text DEFAULT 'continue',
	record_column text DEFAULT NULL,
	or_replace boolean DEFAULT false,
	if_not_exists boolean DEFAULT false,
	comment text DEFAULT NULL) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_create_pipe';
COMMENT ON FUNCTION dynamic_tables.create_pipe IS 'declare a way into a table for streamed rows';

CREATE FUNCTION dynamic_tables.drop_pipe(name text, if_exists boolean DEFAULT false) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_drop_pipe';
COMMENT ON FUNCTION dynamic_tables.drop_pipe IS 'drop a pipe with its channels and dead letters';

CREATE FUNCTION dynamic_tables.open_channel(pipe text, channel text, OUT epoch bigint, OUT offset_token text)
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_open_channel';
COMMENT ON FUNCTION dynamic_tables.open_channel IS 'become the one writer of a channel, and learn where it stands';

CREATE FUNCTION dynamic_tables.drop_channel(pipe text, channel text, if_exists boolean DEFAULT false) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_drop_channel';
COMMENT ON FUNCTION dynamic_tables.drop_channel IS 'forget a channel and its offset token';

CREATE FUNCTION dynamic_tables.append_rows(
	pipe text,
	channel text,
	epoch bigint,
	rows text,
	offset_token text DEFAULT NULL,
	options jsonb DEFAULT NULL,
	OUT rows_inserted bigint,
	OUT rows_rejected bigint)
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_append_rows';
COMMENT ON FUNCTION dynamic_tables.append_rows IS 'load a batch, and store its offset token in the same transaction';

CREATE FUNCTION dynamic_tables.append_bytes(
	pipe text,
	channel text,
	epoch bigint,
	bytes bytea,
	offset_token text DEFAULT NULL,
	options jsonb DEFAULT NULL,
	first_line bigint DEFAULT NULL,
	stop_if_ambiguous boolean DEFAULT false,
	OUT rows_inserted bigint,
	OUT rows_rejected bigint,
	OUT ignored_fields text[],
	OUT first_errors text[])
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_append_bytes';
COMMENT ON FUNCTION dynamic_tables.append_bytes IS 'append_rows for a piece of a file, in any encoding';

CREATE FUNCTION dynamic_tables.replay_dead_letters(
	pipe text,
	options jsonb DEFAULT NULL,
	OUT rows_inserted bigint,
	OUT rows_rejected bigint)
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_replay_dead_letters';
COMMENT ON FUNCTION dynamic_tables.replay_dead_letters IS 'load the dead letters that now pass';

-- A planner support function that refuses (f()).*, which would call f once for each column.
CREATE FUNCTION dynamic_tables._require_single_call(internal) RETURNS internal
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_require_single_call';
ALTER FUNCTION dynamic_tables.open_channel SUPPORT dynamic_tables._require_single_call;
ALTER FUNCTION dynamic_tables.append_rows SUPPORT dynamic_tables._require_single_call;
ALTER FUNCTION dynamic_tables.append_bytes SUPPORT dynamic_tables._require_single_call;
ALTER FUNCTION dynamic_tables.replay_dead_letters SUPPORT dynamic_tables._require_single_call;

-- The source of rows in the INSERT of a batch; see statement.c.
CREATE FUNCTION dynamic_tables._feed_rows() RETURNS SETOF boolean
	LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'dt_feed_rows';

CREATE FUNCTION dynamic_tables._pipes()
	RETURNS TABLE (
		name text,
		schema_name text,
		target text,
		owner text,
		on_error text,
		record_column text,
		channels bigint,
		rows_inserted bigint,
		rows_rejected bigint,
		dead_letters bigint,
		last_append_time timestamptz,
		dead_letter_table text,
		comment text,
		id oid)
	LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'dt_pipes';

CREATE VIEW dynamic_tables.pipes AS SELECT * FROM dynamic_tables._pipes();
GRANT SELECT ON dynamic_tables.pipes TO PUBLIC;
COMMENT ON VIEW dynamic_tables.pipes IS 'each pipe, what it has loaded, and how many dead letters wait';

CREATE FUNCTION dynamic_tables._pipes_unless_locked() RETURNS SETOF dynamic_tables.pipes
	LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'dt_pipes_unless_locked';

CREATE FUNCTION dynamic_tables._channels()
	RETURNS TABLE (
		name text,
		pipe text,
		schema_name text,
		epoch bigint,
		offset_token text,
		rows_inserted bigint,
		rows_rejected bigint,
		open_time timestamptz,
		last_append_time timestamptz)
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_channels';

-- The column "channel" repeats "name", so that the view can be joined to dead_letters with USING.
CREATE VIEW dynamic_tables.channels AS SELECT *, name AS channel FROM dynamic_tables._channels();
GRANT SELECT ON dynamic_tables.channels TO PUBLIC;
COMMENT ON VIEW dynamic_tables.channels IS 'each channel and its last committed offset token';

CREATE FUNCTION dynamic_tables._dead_letters()
	RETURNS TABLE (
		pipe text,
		schema_name text,
		id bigint,
		channel text,
		offset_token text,
		"position" bigint,
		row_text text,
		sqlstate text,
		message text,
		detail text,
		hint text,
		column_name text,
		options jsonb,
		sender text,
		reject_time timestamptz)
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_dead_letters';

CREATE FUNCTION dynamic_tables._edit_dead_letter() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_edit_dead_letter';

CREATE VIEW dynamic_tables.dead_letters AS SELECT * FROM dynamic_tables._dead_letters();
CREATE TRIGGER edit INSTEAD OF UPDATE OR DELETE ON dynamic_tables.dead_letters
	FOR EACH ROW EXECUTE FUNCTION dynamic_tables._edit_dead_letter();
GRANT SELECT, UPDATE, DELETE ON dynamic_tables.dead_letters TO PUBLIC;
COMMENT ON VIEW dynamic_tables.dead_letters IS 'each rejected row: UPDATE its row_text to correct it, DELETE to discard it';
