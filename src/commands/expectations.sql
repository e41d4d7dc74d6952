CREATE FUNCTION dynamic_tables.add_expectation(
	table_name text,
	name text,
	condition text,
	on_violation text DEFAULT 'warn',
	or_replace boolean DEFAULT false) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_add_expectation';
COMMENT ON FUNCTION dynamic_tables.add_expectation IS 'declare a condition that each row of a dynamic table should meet';

CREATE FUNCTION dynamic_tables.drop_expectation(table_name text, name text, if_exists boolean DEFAULT false) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_drop_expectation';
COMMENT ON FUNCTION dynamic_tables.drop_expectation IS 'drop an expectation';

