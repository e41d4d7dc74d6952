/*
 * pipe.c
 *	  Store the definition of a pipe, and check who may use the pipe.
 *
 * A pipe loads JSON or CSV into one table, its target.  A "batch" is the data of one call of
 * append_rows() or append_bytes(), and a "record" is the text of one row in it.  A batch goes
 * through this folder in the caller's transaction:
 *
 *	  1. channel.c locks the sender's channel and checks its epoch.
 *	  2. batch.c cuts the data into records, with boundary.h and the options of format.c.
 *	  3. convert.c turns each record into values of the target's columns (target.c), with
 *	     csv.c, json.c and lenient_input.c.
 *	  4. insert.c inserts the records with the INSERT of statement.c, and finds those that
 *	     the target refuses.  constraint_precheck.c makes that cheaper.
 *	  5. dead_letters.c stores the records that steps 3 and 4 rejected.
 *	  6. channel.c stores the sender's offset token.
 *
 * replay.c sends dead letters through steps 3 and 4 again.  pipe_tables.c runs all SQL on the two
 * tables that hold a pipe's channels and dead letters.
 *
 * A pipe is stored as a function named "pipe:NAME", with its options in a security label.  So it
 * has a schema, an owner, grants and a comment, and every mode of pg_dump carries it.  The
 * function's body names the target, which makes the function depend on that table and follow it
 * through renames.
 *
 * The pipe's two tables have labels too.  Setting such a label makes the table depend on the
 * function, so a restore brings back a dependency that no SQL can declare.  It also takes the
 * table out of publications.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "commands/seclabel.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/label.h"
#include "catalog/relation.h"
#include "catalog/unpublished.h"
#include "compat.h"
#include "pipe/pipe.h"
#include "refresh/manual.h"
#include "util/arguments.h"
#include "util/run_utility.h"

#define PROVIDER "dynamic_tables_pipe"
#define FUNCTION_PREFIX "pipe:"

static const char *const table_prefixes[PIPE_TABLES] = {
	[PIPE_CHANNELS] = "channels:",
	[PIPE_LETTERS] = "dead_letters:",
};

/* Returns a pipe that has only the fields that a label holds.  Raises an error if the label is invalid. */
static Pipe *
parse_label(const char *label)
{
	Pipe *pipe = palloc0(sizeof(Pipe));
	ListCell *cell;

	foreach(cell, label_parse(label))
	{
		const char *key = lfirst_node(DefElem, cell)->defname;
		const char *value = defGetString(lfirst(cell));

		if (strcmp(key, "name") == 0 && strlen(value) < NAMEDATALEN)
			pipe->name = value;
		else if (strcmp(key, "on_error") == 0 && strcmp(value, "abort") == 0)
			pipe->aborts = true;
		else if (strcmp(key, "record_column") == 0 && strlen(value) < NAMEDATALEN)
			pipe->record_column = value;
		else
			label_refuse(psprintf("\"%s\" is unexpected.", key));
	}
	if (pipe->name == NULL)
		label_refuse("It names no pipe.");
	return pipe;
}

static char *
format_label(const Pipe *pipe)
{
	StringInfoData label;

	initStringInfo(&label);
	label_append(&label, "", "name", pipe->name);
	label_append(&label, "", "on_error", pipe->aborts ? "abort" : NULL);
	label_append(&label, "", "record_column", pipe->record_column);
	return label_finish(&label);
}

/* The one relation that a pipe's function depends on, or InvalidOid if its body names none. */
static Oid
find_target(Oid function)
{
	Relation dependencies = table_open(DependRelationId, AccessShareLock);
	Oid target = InvalidOid;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(ProcedureRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(function));
	scan = systable_beginscan(dependencies, DependDependerIndexId, true, NULL, lengthof(keys), keys);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		const FormData_pg_depend *dependency = (Form_pg_depend) GETSTRUCT(tuple);

		if (dependency->refclassid == RelationRelationId)
			target = dependency->refobjid;
	}
	systable_endscan(scan);
	table_close(dependencies, AccessShareLock);
	return target;
}

Pipe *
pipe_read_unlocked(Oid oid)
{
	HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(oid));
	ObjectAddress address = {ProcedureRelationId, oid, 0};
	const char *label = HeapTupleIsValid(tuple) ? GetSecurityLabel(&address, PROVIDER) : NULL;
	const FormData_pg_proc *function;
	Pipe *pipe;

	if (label == NULL)
		return NULL;
	function = (Form_pg_proc) GETSTRUCT(tuple);
	pipe = parse_label(label);
	pipe->oid = oid;
	pipe->owner = function->proowner;
	pipe->schema = function->pronamespace;
	pipe->target = find_target(oid);
	if (function->pronargs != 0 || !OidIsValid(pipe->target) ||
		strcmp(NameStr(function->proname), label_carrier_name(FUNCTION_PREFIX, pipe->name)) != 0)
		return NULL;
	return pipe;
}

Pipe *
pipe_read(Oid oid)
{
	if (!OidIsValid(oid))
		return NULL;
	LockDatabaseObject(ProcedureRelationId, oid, 0, AccessShareLock);
	return pipe_read_unlocked(oid);
}

Pipe *
pipe_read_in(Oid schema, const char *name)
{
	return pipe_read(label_carrier_function(schema, FUNCTION_PREFIX, name));
}

/* Look a pipe up by name, through the search path if the name has no schema.  NULL if there is none. */
static Pipe *
find_unlocked(const RangeVar *name)
{
	ListCell *cell;

	if (name->schemaname != NULL)
		return pipe_read_unlocked(label_carrier_function(LookupExplicitNamespace(name->schemaname, true), FUNCTION_PREFIX, name->relname));
	foreach(cell, fetch_search_path(false))
	{
		Pipe *pipe = pipe_read_unlocked(label_carrier_function(lfirst_oid(cell), FUNCTION_PREFIX, name->relname));

		if (pipe != NULL)
			return pipe;
	}
	return NULL;
}

static void
report_missing(const RangeVar *name)
{
	ereport(ERROR,
			(errcode(ERRCODE_UNDEFINED_OBJECT),
			 errmsg("pipe \"%s\" does not exist", name->relname),
			 errhint("The view dynamic_tables.pipes lists the pipes, and dynamic_tables.create_pipe() makes one.")));
}

Pipe *
pipe_find(FunctionCallInfo fcinfo, bool missing_ok)
{
	RangeVar *name = argument_name(fcinfo, 0);
	Pipe *pipe = find_unlocked(name);

	if (pipe != NULL)
		pipe = pipe_read(pipe->oid);
	if (pipe == NULL && !missing_ok)
		report_missing(name);
	return pipe;
}

bool
pipe_is_own(const Pipe *pipe)
{
	return has_privs_of_role(GetUserId(), pipe->owner);
}

void
pipe_require_owner(const Pipe *pipe)
{
	if (!pipe_is_own(pipe))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE), errmsg("must be owner of pipe %s", pipe->name)));
}

/* May the current user insert into at least one column of the table, and use the table's schema? */
static bool
may_insert(Oid table)
{
	bool is_missing = false;

	return (pg_class_aclcheck_ext(table, GetUserId(), ACL_INSERT, &is_missing) == ACLCHECK_OK ||
			pg_attribute_aclcheck_all(table, GetUserId(), ACL_INSERT, ACLMASK_ANY) == ACLCHECK_OK) &&
		   object_aclcheck(NamespaceRelationId, get_rel_namespace(table), GetUserId(), ACL_USAGE) == ACLCHECK_OK;
}

bool
pipe_is_usable(const Pipe *pipe)
{
	return may_insert(pipe->target) &&
		   object_aclcheck(NamespaceRelationId, pipe->schema, GetUserId(), ACL_USAGE) == ACLCHECK_OK &&
		   object_aclcheck(ProcedureRelationId, pipe->oid, GetUserId(), ACL_EXECUTE) == ACLCHECK_OK;
}

static char *
function_signature(const Pipe *pipe)
{
	return psprintf("%s()", quote_qualified_identifier(get_namespace_name(pipe->schema),
													   label_carrier_name(FUNCTION_PREFIX, pipe->name)));
}

static void
require_usable(const Pipe *pipe)
{
	if (!pipe_is_usable(pipe))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied for pipe %s", pipe->name),
				 errdetail("Loading takes INSERT on table %s and EXECUTE on function %s.",
						   relation_qualified_name(pipe->target), function_signature(pipe))));
}

Pipe *
pipe_find_to_load(FunctionCallInfo fcinfo, const char *command)
{
	RangeVar *name = argument_name(fcinfo, 0);
	Pipe *pipe = find_unlocked(name);

	manual_require_writable(command);
	if (pipe != NULL)
	{
		/*
		 * Lock the target before the pipe, as DROP TABLE ... CASCADE does, or the two could
		 * deadlock.  A user who may not insert must not get that lock.
		 */
		if (may_insert(pipe->target))
			LockRelationOid(pipe->target, RowExclusiveLock);
		pipe = pipe_read(pipe->oid);
	}
	if (pipe == NULL)
		report_missing(name);
	else
		require_usable(pipe);
	return pipe;
}

List *
pipe_functions(void)
{
	return label_objects(ProcedureRelationId, PROVIDER);
}

void
pipe_write(Pipe *pipe, const char *comment)
{
	ObjectAddress address = {ProcedureRelationId, InvalidOid, 0};

	Assert(OidIsValid(pipe->target) && OidIsValid(pipe->schema));
	run_utility_sql(psprintf("CREATE %s FUNCTION %s RETURNS dynamic_tables.pipe "
							 "RETURN ROW('%u'::pg_catalog.regclass)::dynamic_tables.pipe",
							 OidIsValid(pipe->oid) ? "OR REPLACE" : "", function_signature(pipe), pipe->target));
	address.objectId = pipe->oid = label_carrier_function(pipe->schema, FUNCTION_PREFIX, pipe->name);
	SetSecurityLabel(&address, PROVIDER, format_label(pipe));
	run_utility_sql(psprintf("COMMENT ON FUNCTION %s IS %s", function_signature(pipe),
							 comment != NULL ? quote_literal_cstr(comment) : "NULL"));
	require_usable(pipe);
}

void
pipe_drop(const Pipe *pipe)
{
	run_utility_sql(psprintf("DROP FUNCTION %s", function_signature(pipe)));
}

char *
pipe_table_name(const Pipe *pipe, PipeTable table)
{
	return quote_qualified_identifier(get_namespace_name(pipe->schema),
									  label_carrier_name(table_prefixes[table], pipe->name));
}

Oid
pipe_table(const Pipe *pipe, PipeTable table)
{
	Oid relid = get_relname_relid(label_carrier_name(table_prefixes[table], pipe->name), pipe->schema);

	if (get_rel_relkind(relid) != RELKIND_RELATION)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_TABLE),
				 errmsg("table %s of pipe \"%s\" does not exist", pipe_table_name(pipe, table), pipe->name),
				 errhint("Give the table its name back, or drop the pipe and create it again.")));
	if (relation_owner(relid) != pipe->owner)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("table %s has another owner than pipe \"%s\"", pipe_table_name(pipe, table), pipe->name),
				 errhint("Run ALTER TABLE %s OWNER TO %s.", pipe_table_name(pipe, table),
						 quote_identifier(GetUserNameFromId(pipe->owner, false)))));
	return relid;
}

void
pipe_label_table(const Pipe *pipe, PipeTable table)
{
	Pipe named = {.name = pipe->name};

	run_utility_sql(psprintf("SECURITY LABEL FOR " PROVIDER " ON TABLE %s IS %s",
							 pipe_table_name(pipe, table), quote_literal_cstr(format_label(&named))));
}

/*
 * Make a table depend on the pipe that its new label names, in place of any earlier pipe.  "named"
 * is the parsed label, or NULL if the label is being removed.  The pipe may be missing, as in a
 * restore of tables alone, or belong to another role; the table then depends on no pipe.
 */
static void
set_table_dependency(const ObjectAddress *table, const Pipe *named)
{
	const Pipe *pipe = named != NULL ? pipe_read_in(get_rel_namespace(table->objectId), named->name) : NULL;

	deleteDependencyRecordsForClass(RelationRelationId, table->objectId, ProcedureRelationId, DEPENDENCY_AUTO);
	if (pipe != NULL && pipe_is_own(pipe))
	{
		ObjectAddress function = {ProcedureRelationId, pipe->oid, 0};

		recordDependencyOn(table, &function, DEPENDENCY_AUTO);
	}
}

static bool
has_name_of_pipe_table(Oid relid, const Pipe *named)
{
	for (int table = 0; named != NULL && table < PIPE_TABLES; table++)
		if (strcmp(get_rel_name(relid), label_carrier_name(table_prefixes[table], named->name)) == 0)
			return true;
	return false;
}

/* The callback for SECURITY LABEL.  PostgreSQL has checked that the user owns the object. */
static void
check_label(const ObjectAddress *object, const char *label)
{
	const Pipe *named = label != NULL ? parse_label(label) : NULL;

	if (object->classId == RelationRelationId && object->objectSubId == 0 &&
		get_rel_relkind(object->objectId) == RELKIND_RELATION)
	{
		set_table_dependency(object, named);
		unpublished_mark(object->objectId, has_name_of_pipe_table(object->objectId, named));
	}
	else if (object->classId != ProcedureRelationId)
		label_refuse("Only a function or a table can be part of a pipe.");
}

void
pipe_register_provider(void)
{
	register_label_provider(PROVIDER, check_label);
}
