-- The binary image of the arguments, and its hash.  For the extension's own
-- indexes and statements.
CREATE FUNCTION dynamic_tables.row_image(VARIADIC "any") RETURNS bytea
	LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_row_image';

CREATE FUNCTION dynamic_tables.row_hash(VARIADIC "any") RETURNS bigint
	LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_row_hash';

