
CREATE FUNCTION dynamic_tables.execute(script text) RETURNS SETOF json
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_execute';
COMMENT ON FUNCTION dynamic_tables.execute IS 'run a Snowflake script in this transaction, and return the rows of its results';

CREATE FUNCTION dynamic_tables.translate(script text) RETURNS text
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_translate';
COMMENT ON FUNCTION dynamic_tables.translate(text) IS 'the PostgreSQL that a Snowflake script becomes';

-- These three are for dtctl, which sends each statement itself, so that each commits.
CREATE FUNCTION dynamic_tables._open_script(script text) RETURNS void
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_open_script';
CREATE FUNCTION dynamic_tables._next_statement(OUT sql text, OUT shows_rows boolean)
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_next_statement';
CREATE FUNCTION dynamic_tables._locate_error(at integer, internal_query text, internal_at integer) RETURNS text
	LANGUAGE c AS 'MODULE_PATHNAME', 'dt_locate_error';

-- Translations call the functions below where a statement's effect depends on what
-- exists when it runs.  All of them run with the privileges of their caller.

-- The name, or 'default' if there is no such warehouse: scripts assume that COMPUTE_WH and the like exist.
CREATE FUNCTION dynamic_tables.sf_warehouse(name text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	IF EXISTS (SELECT FROM dynamic_tables.warehouses AS w WHERE w.name = (pg_catalog.parse_ident($1))[1]) THEN
		RETURN name;
	END IF;
	RAISE WARNING 'warehouse "%" does not exist, so the default one is used', name USING HINT = 'Use CREATE WAREHOUSE.';
	RETURN 'default';
END $$;

CREATE FUNCTION dynamic_tables.sf_drop_warehouse(name text, if_exists boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM dynamic_tables.drop_warehouse(name, if_exists);
EXCEPTION WHEN dependent_objects_still_exist THEN
	EXECUTE pg_catalog.format('DROP SERVER %I', (pg_catalog.parse_ident(name))[1]);
	RAISE WARNING 'warehouse "%" was in use, and its work now runs in the default one', name;
END $$;

CREATE FUNCTION dynamic_tables.sf_use_schema(name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM pg_catalog.set_config('search_path', pg_catalog.quote_ident(name)::regnamespace::text ||
		CASE name WHEN 'public' THEN '' ELSE ', public' END, false);
END $$;

CREATE FUNCTION dynamic_tables.sf_create_schema(name text, comment text DEFAULT NULL, if_not_exists boolean DEFAULT false)
	RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF if_not_exists AND pg_catalog.to_regnamespace(pg_catalog.quote_ident(name)) IS NOT NULL THEN
		RAISE NOTICE 'schema "%" already exists, skipping', name;
	ELSE
		EXECUTE pg_catalog.format('CREATE SCHEMA %1$I; COMMENT ON SCHEMA %1$I IS %2$L', name,
			pg_catalog.concat_ws(' ', comment, dynamic_tables.sf_schema_mark()));
	END IF;
END $$;

-- The objects in other schemas that DROP SCHEMA ... CASCADE would drop.  is_derived marks the
-- caller's own dynamic tables and streams, which in Snowflake would stop working too.
CREATE FUNCTION dynamic_tables.sf_schema_dependents(schema oid) RETURNS TABLE (object text, is_derived boolean)
BEGIN ATOMIC
	WITH RECURSIVE derived (relid) AS (
		SELECT t.relid::oid FROM dynamic_tables.tables AS t WHERE t.owner = CURRENT_USER
		UNION
		SELECT s.relid::oid FROM dynamic_tables.streams AS s WHERE s.owner = CURRENT_USER
	), doomed (classid, objid) AS (
		SELECT 'pg_namespace'::regclass::oid, $1
		UNION
		SELECT CASE WHEN r.oid IS NULL THEN d.classid ELSE 'pg_class'::regclass::oid END, coalesce(r.ev_class, d.objid)
		FROM doomed JOIN pg_catalog.pg_depend AS d ON d.refclassid = doomed.classid AND d.refobjid = doomed.objid
			LEFT JOIN pg_catalog.pg_rewrite AS r
				ON d.deptype = 'n' AND d.classid = r.tableoid AND d.objid = r.oid AND r.ev_class IN (TABLE derived)
		WHERE d.deptype <> 'n' OR d.refclassid = 'pg_namespace'::regclass OR r.oid IS NOT NULL OR
			(d.classid = 'pg_class'::regclass AND d.objid IN (TABLE derived)))
	SELECT CASE WHEN r.rulename = '_RETURN' THEN pg_describe_object('pg_class'::regclass, r.ev_class, 0)
		ELSE pg_describe_object(d.classid, d.objid, d.objsubid) END, false
	FROM doomed JOIN pg_catalog.pg_depend AS d ON d.refclassid = doomed.classid AND d.refobjid = doomed.objid
		LEFT JOIN pg_catalog.pg_rewrite AS r ON d.classid = r.tableoid AND d.objid = r.oid
	WHERE (d.classid, d.objid) NOT IN (TABLE doomed)
	UNION
	SELECT c.oid::regclass::text, NOT c.relispartition
	FROM doomed JOIN pg_catalog.pg_class AS c ON c.tableoid = doomed.classid AND c.oid = doomed.objid
	WHERE c.relnamespace <> $1 AND (c.relispartition AND c.relkind IN ('r', 'p', 'f') OR c.oid IN (TABLE derived));
END;

-- A script assumes that it has its database to itself, but others share this one.  So unless
-- CASCADE is given, drop only a schema that is empty or that a script created, and spare others' objects.
CREATE FUNCTION dynamic_tables.sf_drop_schema(name text, if_exists boolean, cascade boolean DEFAULT false) RETURNS void
	LANGUAGE plpgsql AS $$
DECLARE
	schema regnamespace := pg_catalog.to_regnamespace(pg_catalog.quote_ident(name));
	derived text;
	others text;
BEGIN
	IF name IN ('public', 'dynamic_tables') OR schema IN (SELECT extnamespace FROM pg_catalog.pg_extension) THEN
		RAISE WARNING 'schema "%" is shared with others, so it is neither dropped nor emptied', name;
		RETURN;
	ELSIF schema IS NULL AND if_exists THEN
		RETURN;
	END IF;
	IF NOT cascade AND
		NOT coalesce(pg_catalog.strpos(pg_catalog.obj_description(schema, 'pg_namespace'), dynamic_tables.sf_schema_mark()) > 0, false) AND
		EXISTS (SELECT FROM pg_catalog.pg_depend WHERE refclassid = 'pg_catalog.pg_namespace'::regclass AND refobjid = schema AND deptype = 'n')
	THEN
		RAISE dependent_objects_still_exist USING
			MESSAGE = pg_catalog.format('cannot drop schema %s because it is not empty, and no Snowflake script created it', schema),
			HINT = 'Use DROP SCHEMA ... CASCADE to drop it with its contents.';
	END IF;
	SELECT pg_catalog.string_agg(object, ', ' ORDER BY object) FILTER (WHERE is_derived OR cascade),
		pg_catalog.string_agg(object, ', ' ORDER BY object) FILTER (WHERE NOT is_derived AND NOT cascade)
	INTO derived, others FROM dynamic_tables.sf_schema_dependents(schema);
	IF others IS NOT NULL THEN
		RAISE dependent_objects_still_exist USING
			MESSAGE = pg_catalog.format('cannot drop schema %s because objects in other schemas depend on it: %s', schema, others),
			HINT = 'Drop them first, or use DROP SCHEMA ... CASCADE to drop them too.';
	ELSIF derived IS NOT NULL THEN
		RAISE WARNING 'objects in other schemas are dropped with schema %: %', schema, derived;
	END IF;
	EXECUTE pg_catalog.format('DROP SCHEMA %I CASCADE', name);
END $$;

-- Drop the streams on a table that is about to be dropped.  In Snowflake they would become stale.
CREATE FUNCTION dynamic_tables.sf_drop_streams_on(source regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	stream regclass;
BEGIN
	FOR stream IN SELECT s.relid FROM dynamic_tables.streams AS s WHERE s.source_relid = $1 LOOP
		RAISE WARNING 'stream % is dropped with its table', stream;
		PERFORM dynamic_tables.drop_stream(stream::text);
	END LOOP;
END $$;

-- DROP TABLE, which may name a dynamic table.  If "schema" is given, the name is that of a
-- temporary table, or else of a table in that schema.
CREATE FUNCTION dynamic_tables.sf_drop_table(name text, if_exists boolean, schema text DEFAULT NULL) RETURNS void
	LANGUAGE plpgsql AS $$
DECLARE
	target text := name;
BEGIN
	IF schema IS NOT NULL AND pg_catalog.to_regclass('pg_temp.' || name) IS NULL THEN
		target := pg_catalog.quote_ident(schema) || '.' || name;
	END IF;
	PERFORM dynamic_tables.sf_drop_streams_on(pg_catalog.to_regclass(target));
	IF EXISTS (SELECT FROM dynamic_tables.tables AS t WHERE t.relid = pg_catalog.to_regclass(target)) THEN
		PERFORM dynamic_tables.drop_dynamic_table(target);
	ELSE
		EXECUTE pg_catalog.format('DROP TABLE %s %s', CASE WHEN if_exists THEN 'IF EXISTS' END,
			(SELECT pg_catalog.string_agg(pg_catalog.quote_ident(part), '.') FROM pg_catalog.unnest(pg_catalog.parse_ident(target)) AS part));
	END IF;
END $$;

-- Run CREATE OR REPLACE VIEW.  PostgreSQL replaces a view only with one that begins with the same
-- columns, so otherwise drop the old view first.
CREATE FUNCTION dynamic_tables.sf_replace_view(old regclass, statement text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE statement;
EXCEPTION WHEN invalid_table_definition THEN
	IF EXISTS (SELECT FROM dynamic_tables.streams AS s WHERE s.relid = $1) THEN
		RAISE;
	END IF;
	RAISE WARNING 'view % has other columns now, so it is created anew, without its grants', old;
	EXECUTE pg_catalog.format('DROP VIEW %s', old);
	EXECUTE statement;
END $$;

-- Drop the table that CREATE OR REPLACE TABLE replaces, with its streams and the foreign keys to it.
CREATE FUNCTION dynamic_tables.sf_clear_table_name(name text, is_temporary boolean DEFAULT false) RETURNS void
	LANGUAGE plpgsql AS $$
DECLARE
	parts text[] := pg_catalog.parse_ident(name);
	old regclass := pg_catalog.to_regclass(pg_catalog.format('%I.%I',
		CASE WHEN is_temporary THEN 'pg_temp' ELSE coalesce(parts[pg_catalog.cardinality(parts) - 1], current_schema, 'pg_temp') END,
		parts[pg_catalog.cardinality(parts)]));
	dependents text;
	item record;
BEGIN
	IF old IS NULL THEN
		RETURN;
	END IF;
	WITH RECURSIVE readers (relid) AS (
		SELECT old::oid
		UNION
		SELECT r.ev_class FROM readers, pg_catalog.pg_depend AS d, pg_catalog.pg_rewrite AS r
		WHERE d.refclassid = 'pg_catalog.pg_class'::regclass AND d.refobjid = readers.relid AND d.classid = r.tableoid AND d.objid = r.oid)
	SELECT pg_catalog.string_agg(t.relid::text, ', ' ORDER BY t.relid::text) INTO dependents
	FROM readers JOIN dynamic_tables.tables AS t ON t.relid = readers.relid AND t.relid <> old;
	IF dependents IS NOT NULL THEN
		RAISE dependent_objects_still_exist USING
			MESSAGE = pg_catalog.format('cannot replace table %s because dynamic tables depend on it: %s', old, dependents),
			HINT = 'Drop them first, or use TRUNCATE or INSERT OVERWRITE.';
	END IF;

	PERFORM dynamic_tables.sf_drop_streams_on(old);
	FOR item IN SELECT conrelid::regclass, conname FROM pg_catalog.pg_constraint WHERE confrelid = old AND conrelid <> old AND conparentid = 0 LOOP
		RAISE WARNING 'foreign key % of % is dropped with the table that is replaced', item.conname, item.conrelid;
		EXECUTE pg_catalog.format('ALTER TABLE %s DROP CONSTRAINT %I', item.conrelid, item.conname);
	END LOOP;
	EXECUTE pg_catalog.format('DROP TABLE %s', old);
END $$;

-- DROP PROCEDURE.  The procedure's result may be a last parameter, which the script does not list.
CREATE FUNCTION dynamic_tables.sf_drop_procedure(name text, types text, if_exists boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	found regprocedure;
BEGIN
	SELECT p.oid INTO found FROM pg_catalog.pg_proc AS p
	WHERE p.prokind = 'p' AND p.proargnames[p.pronargs] = p.proname AND p.oid = pg_catalog.to_regprocedure(pg_catalog.format('%s(%s)',
		name, pg_catalog.concat_ws(', ', nullif(types, ''), p.proargtypes[p.pronargs - 1]::regtype)));
	EXECUTE pg_catalog.format('DROP PROCEDURE %s %s', CASE WHEN if_exists THEN 'IF EXISTS' END,
		coalesce(found::text, pg_catalog.format('%s(%s)', name, types)));
END $$;

-- A procedure's result is a parameter, so OR REPLACE with another type of result leaves the old
-- procedure beside the new one.  Drop the old one.
CREATE FUNCTION dynamic_tables.sf_drop_replaced_procedures(new regprocedure) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	old regprocedure;
BEGIN
	FOR old IN SELECT p.oid FROM pg_catalog.pg_proc AS n JOIN pg_catalog.pg_proc AS p USING (proname, pronamespace, prokind, pronargs)
		WHERE n.oid = $1 AND p.oid <> n.oid AND p.proargnames[p.pronargs] = p.proname AND
			(p.proargtypes::oid[])[:p.pronargs - 2] = (n.proargtypes::oid[])[:n.pronargs - 2]
	LOOP
		EXECUTE pg_catalog.format('DROP PROCEDURE %s', old);
	END LOOP;
END $$;

-- Revoke a SECURITY DEFINER procedure from PUBLIC, and fix its search path.
-- With pg_temp last, a caller's temporary table cannot stand in for one of the owner's.
CREATE FUNCTION dynamic_tables.sf_secure_procedure(routine regprocedure) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE pg_catalog.format('REVOKE ALL ON PROCEDURE %1$s FROM PUBLIC; ALTER PROCEDURE %1$s SET search_path = %2$s pg_temp', routine,
		(SELECT pg_catalog.string_agg(pg_catalog.quote_ident(schema) || ', ', '')
		 FROM pg_catalog.unnest(pg_catalog.current_schemas(false)) AS schema WHERE schema !~ '^pg_temp_'));
END $$;

CREATE FUNCTION dynamic_tables.sf_task_id(name text) RETURNS oid
	RETURN (SELECT t.id FROM dynamic_tables.tasks AS t, parse_ident($1) AS parts
			WHERE t.name = parts[cardinality(parts)] AND
				CASE cardinality(parts) WHEN 1 THEN t.schema_name = ANY (current_schemas(false)::text[]) ELSE t.schema_name = parts[1] END
			ORDER BY array_position(current_schemas(false)::text[], t.schema_name) LIMIT 1);

CREATE FUNCTION dynamic_tables.sf_task_parents(name text, added text[] DEFAULT '{}', removed text[] DEFAULT '{}') RETURNS text[]
	RETURN ARRAY(SELECT quote_ident(parent) FROM dynamic_tables.tasks AS t, unnest(t.after) AS parent
				 WHERE t.id = dynamic_tables.sf_task_id($1) AND
					parent NOT IN (SELECT parts[cardinality(parts)] FROM unnest(removed) AS gone, parse_ident(gone) AS parts)) || added;

-- The ID of a stream, task or warehouse that must exist.
CREATE FUNCTION dynamic_tables.sf_require(kind text, name text) RETURNS oid LANGUAGE plpgsql AS $$
DECLARE
	id oid := CASE kind
		WHEN 'task' THEN dynamic_tables.sf_task_id(name)
		WHEN 'stream' THEN (SELECT s.relid::oid FROM dynamic_tables.streams AS s WHERE s.relid = pg_catalog.to_regclass($2))
		ELSE (SELECT w.id FROM dynamic_tables.sf_show_warehouses AS w WHERE w.name = dynamic_tables.sf_name((pg_catalog.parse_ident($2))[1])) END;
BEGIN
	IF id IS NULL THEN
		RAISE undefined_object USING MESSAGE = pg_catalog.format('%s "%s" does not exist', kind, name);
	END IF;
	RETURN id;
END $$;

-- SQLCODE for a SQLSTATE: the number of a script's own exception, or else the SQLSTATE read in base 36.
CREATE FUNCTION dynamic_tables.sf_sqlcode(text) RETURNS integer
	IMMUTABLE
	RETURN CASE WHEN $1 ~ '^SF\d+$' THEN -20000 - substr($1, 3)::integer ELSE
		(SELECT sum((strpos('0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ', substr($1, i, 1)) - 1) * 36 ^ (5 - i))::integer
		 FROM generate_series(1, 5) AS i) END;

CREATE FUNCTION dynamic_tables.sf_wait(amount float8, unit text DEFAULT 'seconds') RETURNS text
BEGIN ATOMIC
	SELECT pg_sleep_for(amount * ('1 ' || unit)::interval);
	SELECT format('waited %s %s', amount, lower(unit));
END;
