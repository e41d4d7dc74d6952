-- Describe each of the extension's objects in lines that hold no OID, so that two databases can be compared.
SET search_path = pg_catalog;

-- A catalog's row, less the columns that differ between equal objects.
CREATE FUNCTION pg_temp.portable(catalog regclass, whole anyelement) RETURNS jsonb LANGUAGE sql AS $$
	SELECT to_jsonb(whole) - '{relpages, reltuples, relallvisible, relallfrozen, indcheckxmin, attoptions}'::text[] - array(
		SELECT attname::text FROM pg_attribute
		WHERE attrelid = catalog AND atttypid = ANY ('{oid, oid[], oidvector, xid, pg_node_tree}'::regtype[]))
$$;

CREATE FUNCTION pg_temp.row_of(catalog regclass, object oid) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	result jsonb;
BEGIN
	EXECUTE format('SELECT pg_temp.portable($1, c) FROM %s AS c WHERE oid = $2', catalog) INTO result USING catalog, object;
	RETURN result;
END $$;

-- The extension, its members, and their parts, such as indexes and rules.  The
-- stores of operator state are members too, but belong to users' tables.
CREATE TEMPORARY TABLE objects AS
WITH RECURSIVE parts (classid, objid) AS (
	SELECT tableoid, oid FROM pg_extension WHERE extname = 'dynamic_tables'
	UNION
	SELECT d.classid, d.objid
	FROM parts JOIN pg_depend AS d ON (d.refclassid, d.refobjid) = (parts.classid, parts.objid)
	WHERE d.deptype IN ('e', 'i', 'a')
	  AND coalesce((pg_identify_object(d.classid, d.objid, 0)).schema, '') NOT IN ('dynamic_tables_state', 'pg_toast'))
SELECT classid, objid, pg_describe_object(classid, objid, 0) AS name FROM parts;

WITH facts (classid, objid, fact) AS (
	SELECT classid, objid, pg_temp.row_of(classid, objid)::text FROM objects
	UNION ALL
	SELECT classoid, objoid, concat('comment ', objsubid, ' ', description) FROM pg_description
	UNION ALL
	SELECT classoid, objoid, concat('label ', provider, ' ', label) FROM pg_seclabel
	UNION ALL
	SELECT classoid, objoid, concat('initial privileges ', objsubid, ' ', initprivs) FROM pg_init_privs
	UNION ALL
	SELECT DISTINCT classid, objid, concat('depends (', deptype, ') on ', pg_describe_object(refclassid, refobjid, refobjsubid))
	FROM pg_depend JOIN objects USING (classid, objid)
	UNION ALL
	SELECT tableoid, oid, concat('configuration tables ', extconfig::regclass[]) FROM pg_extension
	UNION ALL
	SELECT classid, objid, CASE classid
		WHEN 'pg_proc'::regclass THEN
			CASE WHEN objid IN (SELECT aggfnoid FROM pg_aggregate) THEN pg_get_function_result(objid) ELSE pg_get_functiondef(objid) END
		WHEN 'pg_class'::regclass THEN pg_get_indexdef(objid)
		WHEN 'pg_rewrite'::regclass THEN pg_get_ruledef(objid)
		WHEN 'pg_constraint'::regclass THEN pg_get_constraintdef(objid)
		WHEN 'pg_trigger'::regclass THEN pg_get_triggerdef(objid)
		WHEN 'pg_attrdef'::regclass THEN (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE oid = objid)
		WHEN 'pg_policy'::regclass THEN
			(SELECT (pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))::text FROM pg_policy WHERE oid = objid)
		END
	FROM objects
	UNION ALL
	SELECT 'pg_proc'::regclass, aggfnoid, concat(pg_temp.portable(tableoid, a), aggtranstype::regtype) FROM pg_aggregate AS a
	UNION ALL
	SELECT 'pg_class'::regclass, seqrelid, pg_temp.portable(tableoid, s)::text FROM pg_sequence AS s
	UNION ALL
	SELECT 'pg_type'::regclass, enumtypid, pg_temp.portable(tableoid, e)::text FROM pg_enum AS e
	UNION ALL
	SELECT c.tableoid, c.oid, concat('TOAST table ', toast.reloptions)
	FROM pg_class AS c JOIN pg_class AS toast ON toast.oid = c.reltoastrelid
	UNION ALL
	SELECT classid, objid, concat(attname, ' ', atttypid::regtype, ' ', attcollation::regcollation, ' ', pg_temp.portable(a.tableoid, a),
		-- Some minor releases keep a version of each column among its options.
		array(SELECT option FROM unnest(attoptions) AS option WHERE option !~ '^pg_attver='))
	FROM objects JOIN pg_attribute AS a ON (classid, objid) = ('pg_class'::regclass, attrelid) AND attnum > 0)
SELECT name || ': ' || replace(fact, E'\n', '\n') FROM objects JOIN facts USING (classid, objid) WHERE fact IS NOT NULL ORDER BY 1;
