-- row_image() returns the binary image of its arguments (see image.h), and row_hash() the hash of
-- that image.  They are for the extension's own indexes and statements.
CREATE FUNCTION dynamic_tables.row_image(VARIADIC "any") RETURNS bytea
	LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_row_image';

CREATE FUNCTION dynamic_tables.row_hash(VARIADIC "any") RETURNS bigint
	LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_row_hash';

