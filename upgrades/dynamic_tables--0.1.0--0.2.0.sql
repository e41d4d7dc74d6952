\echo Use "ALTER EXTENSION dynamic_tables UPDATE" to load this file. \quit

-- The library of 0.1.0, which lacks this setting, would run on with SQL that it does not know.
DO $$
BEGIN
	IF pg_catalog.current_setting('dynamic_tables.library_version', true) IS NULL THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = 'the server has not loaded version 0.2.0 of the library dynamic_tables',
			HINT = 'Restart the server with dynamic_tables in shared_preload_libraries, and then update the extension.';
	END IF;
END
$$;

CREATE FUNCTION dynamic_tables.refresh(name text, recompute boolean) RETURNS dynamic_tables.refresh_record
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_refresh';
COMMENT ON FUNCTION dynamic_tables.refresh(text, boolean) IS 'refresh a dynamic table, and if asked, run its whole query and rebuild its state';

CREATE FUNCTION dynamic_tables.verify(name text, repair boolean)
	RETURNS TABLE (difference text, copies bigint, row_text text)
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_verify';
COMMENT ON FUNCTION dynamic_tables.verify(text, boolean) IS 'list the rows in which a dynamic table differs from its query, and if asked, mend them';
