-- The schema of the state tables.  Each can be read only by the owner of its dynamic table.
CREATE SCHEMA dynamic_tables_state;
GRANT USAGE ON SCHEMA dynamic_tables_state TO PUBLIC;
