\echo Use "ALTER EXTENSION dynamic_tables UPDATE" to load this file. \quit

CREATE FUNCTION dynamic_tables.refresh(name text, recompute boolean) RETURNS dynamic_tables.refresh_record
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_refresh';
COMMENT ON FUNCTION dynamic_tables.refresh(text, boolean) IS 'refresh a dynamic table, and if asked, run its whole query and rebuild its state';

CREATE FUNCTION dynamic_tables.verify(name text, repair boolean)
	RETURNS TABLE (difference text, copies bigint, row_text text)
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_verify';
COMMENT ON FUNCTION dynamic_tables.verify(text, boolean) IS 'list the rows in which a dynamic table differs from its query, and if asked, mend them';
