-- Each warehouse is a foreign server of this wrapper; see warehouses.h.
CREATE FUNCTION dynamic_tables._validate_warehouse(text[], oid) RETURNS void
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_validate_warehouse';

CREATE FOREIGN DATA WRAPPER dynamic_tables_warehouse VALIDATOR dynamic_tables._validate_warehouse;
COMMENT ON FOREIGN DATA WRAPPER dynamic_tables_warehouse IS 'each of its servers is a warehouse';

