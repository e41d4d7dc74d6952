CREATE FUNCTION dynamic_tables.create_dynamic_table(
	name text,
	query text,
	target_lag text,
	warehouse text DEFAULT NULL,
	refresh_mode text DEFAULT NULL,
	initialize text DEFAULT NULL,
	or_replace boolean DEFAULT false,
	if_not_exists boolean DEFAULT false,
	comment text DEFAULT NULL,
	initialization_warehouse text DEFAULT NULL) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_create_dynamic_table';
COMMENT ON FUNCTION dynamic_tables.create_dynamic_table IS 'declare a table by its query and target lag';

CREATE FUNCTION dynamic_tables.alter_dynamic_table(
	name text,
	target_lag text DEFAULT NULL,
	warehouse text DEFAULT NULL,
	refresh_mode text DEFAULT NULL,
	initialization_warehouse text DEFAULT NULL) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_alter_dynamic_table';
COMMENT ON FUNCTION dynamic_tables.alter_dynamic_table IS 'change the options of a dynamic table';

CREATE FUNCTION dynamic_tables.drop_dynamic_table(
	name text,
	cascade boolean DEFAULT false,
	if_exists boolean DEFAULT false) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_drop_dynamic_table';
COMMENT ON FUNCTION dynamic_tables.drop_dynamic_table IS 'drop a dynamic table';

CREATE FUNCTION dynamic_tables.suspend(name text) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_suspend';
COMMENT ON FUNCTION dynamic_tables.suspend IS 'stop scheduled refreshes of a dynamic table and of those that read it';

CREATE FUNCTION dynamic_tables.resume(name text) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_resume';
COMMENT ON FUNCTION dynamic_tables.resume IS 'let scheduled refreshes of a dynamic table run again';

CREATE FUNCTION dynamic_tables.accept_policies(name text) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_accept_policies';
COMMENT ON FUNCTION dynamic_tables.accept_policies IS 'declare that row security is meant to filter the sources of a dynamic table';

CREATE FUNCTION dynamic_tables.allow_tracking(table_name text, role text) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_allow_tracking';
COMMENT ON FUNCTION dynamic_tables.allow_tracking IS 'let a role build dynamic tables on a table that it does not own';

CREATE FUNCTION dynamic_tables.disallow_tracking(table_name text, role text) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_disallow_tracking';
COMMENT ON FUNCTION dynamic_tables.disallow_tracking IS 'undo allow_tracking';

-- Check the server's settings, and start the workers once this commits.
CREATE FUNCTION dynamic_tables._installed() RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_installed';
SELECT dynamic_tables._installed();
DROP FUNCTION dynamic_tables._installed();

