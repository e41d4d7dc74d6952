-- Returns its argument, or raises an error if the argument has text such as 'now' or 'today'.  The
-- extension's own statements call this before they convert text to a time (see timetext.c).
CREATE FUNCTION dynamic_tables._require_fixed_time(anyelement) RETURNS anyelement
	LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_require_fixed_time';

-- Refreshes call it as each table's owner, whatever the default privileges are.
GRANT EXECUTE ON FUNCTION dynamic_tables._require_fixed_time(anyelement) TO PUBLIC;

