-- Holds the stores of operator state, each readable by one table's owner.
CREATE SCHEMA dynamic_tables_state;
GRANT USAGE ON SCHEMA dynamic_tables_state TO PUBLIC;
