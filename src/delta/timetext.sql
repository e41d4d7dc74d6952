-- Returns its argument, unless that has text such as 'now' or 'today'.  For the
-- extension's own statements.
CREATE FUNCTION dynamic_tables._require_fixed_time(anyelement) RETURNS anyelement
	LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_require_fixed_time';

-- Refreshes call it as each table's owner, whatever the default privileges are.
GRANT EXECUTE ON FUNCTION dynamic_tables._require_fixed_time(anyelement) TO PUBLIC;

