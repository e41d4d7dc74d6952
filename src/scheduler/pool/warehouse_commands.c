/*
 * warehouse_commands.c
 *	  The SQL functions that create, alter, drop and list warehouses.
 *
 * A warehouse is stored as a foreign server (catalog/warehouses.c).  The default warehouse exists
 * without one, and gets its server when it is first given options.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"

#include "catalog/definition.h"
#include "catalog/private_table.h"
#include "catalog/relation.h"
#include "catalog/warehouses.h"
#include "refresh/manual.h"
#include "scheduler/pool/usage.h"
#include "task/task.h"
#include "util/arguments.h"
#include "util/run_utility.h"
#include "util/settings.h"
#include "util/shared.h"

PG_FUNCTION_INFO_V1(dt_create_warehouse);
PG_FUNCTION_INFO_V1(dt_alter_warehouse);
PG_FUNCTION_INFO_V1(dt_drop_warehouse);
PG_FUNCTION_INFO_V1(dt_warehouse_load);

/* The arguments of create_warehouse().  alter_warehouse() has the first four. */
enum
{
	ARG_NAME,
	ARG_MAX_WORKERS,
	ARG_SETTINGS,
	ARG_COMMENT,
	ARG_OR_REPLACE,
	ARG_IF_NOT_EXISTS
};

/*
 * Refuse a command that may not write here, and have the scheduler woken afterwards.  Returns the
 * warehouse's name.
 */
static const char *
begin_command(FunctionCallInfo fcinfo, const char *command)
{
	const char *name = server_name_argument(fcinfo, ARG_NAME);

	manual_require_writable(command);
	shared_wake_after_transaction(ROLE_SCHEDULER);
	return name;
}

/* Is this the default warehouse, while it has no foreign server? */
static bool
is_implicit(const char *name)
{
	return strcmp(name, DEFAULT_WAREHOUSE) == 0 && server_find(&warehouse_kind, name, true) == NULL;
}

/* Create or replace a warehouse's server.  Returns false if a warehouse exists and is to stay as it is. */
static bool
create_server(const char *name, bool or_replace, bool if_not_exists)
{
	ServerCreation creation = server_create(&warehouse_kind, name, or_replace, if_not_exists);

	if (creation == SERVER_CREATED)
		run_utility_sql(psprintf("GRANT USAGE ON FOREIGN SERVER %s TO PUBLIC", quote_identifier(name)));
	return creation != SERVER_SKIPPED;
}

/*
 * Store the options among the call's arguments.  A null argument resets its option if
 * "null_resets", and otherwise leaves it alone.
 */
static void
set_options(const char *name, FunctionCallInfo fcinfo, bool null_resets)
{
	if (!PG_ARGISNULL(ARG_MAX_WORKERS) || null_resets)
		server_set_option(name, "max_workers",
						  PG_ARGISNULL(ARG_MAX_WORKERS) ? NULL : psprintf("%d", PG_GETARG_INT32(ARG_MAX_WORKERS)));
	if (!PG_ARGISNULL(ARG_SETTINGS) || null_resets)
		server_set_option(name, "settings",
						  PG_ARGISNULL(ARG_SETTINGS) ? NULL : JsonbToCString(NULL, &PG_GETARG_JSONB_P(ARG_SETTINGS)->root, 0));
	if (!PG_ARGISNULL(ARG_COMMENT) || null_resets)
		server_set_comment(name, argument_optional_text(fcinfo, ARG_COMMENT));
}

Datum
dt_create_warehouse(PG_FUNCTION_ARGS)
{
	const char *name = begin_command(fcinfo, "create_warehouse()");

	if (is_implicit(name))
		(void) create_server(name, false, false);
	if (create_server(name, argument_flag(fcinfo, ARG_OR_REPLACE), argument_flag(fcinfo, ARG_IF_NOT_EXISTS)))
		set_options(name, fcinfo, true);
	PG_RETURN_VOID();
}

Datum
dt_alter_warehouse(PG_FUNCTION_ARGS)
{
	const char *name = begin_command(fcinfo, "alter_warehouse()");

	if (is_implicit(name))
		(void) create_server(name, false, false);
	set_options(server_find(&warehouse_kind, name, false)->servername, fcinfo, false);
	PG_RETURN_VOID();
}

/* Words for one dynamic table or task that uses the warehouse, to begin a sentence with; or NULL. */
static const char *
describe_dependent(const char *name)
{
	ListCell *cell;

	foreach(cell, definition_relids())
	{
		const Definition *table = definition_read(lfirst_oid(cell));
		const char *for_first_load = table->initialization_warehouse;

		if (table->is_dynamic && (strcmp(table->warehouse, name) == 0 || (for_first_load != NULL && strcmp(for_first_load, name) == 0)))
			return psprintf("Dynamic table %s", relation_qualified_name(table->relid));
	}
	foreach(cell, task_list(InvalidOid))
		if (strcmp(task_warehouse(lfirst(cell)), name) == 0)
			return psprintf("Task \"%s\"", ((Task *) lfirst(cell))->name);
	return NULL;
}

Datum
dt_drop_warehouse(PG_FUNCTION_ARGS)
{
	const char *name = begin_command(fcinfo, "drop_warehouse()");
	const char *dependent = server_find(&warehouse_kind, name, true) != NULL ? describe_dependent(name) : NULL;

	if (strcmp(name, DEFAULT_WAREHOUSE) == 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("cannot drop warehouse \"%s\", which always exists", name)));
	if (dependent != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				 errmsg("cannot drop warehouse \"%s\" because it is in use", name),
				 errdetail("%s uses it.", dependent),
				 errhint("Move what uses it to another warehouse first.")));
	server_drop(&warehouse_kind, name, argument_flag(fcinfo, 1));
	PG_RETURN_VOID();
}

/* One row with the load of a warehouse, for the view "warehouses". */
Datum
dt_warehouse_load(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	WarehouseLoad load = usage_load(argument_optional_text(fcinfo, 0));
	PrivateRow row = {{Int32GetDatum(load.workers), Int32GetDatum(load.busy), Int32GetDatum(load.queued),
					   BoolGetDatum(load.lacks_slot), Int32GetDatum(setting_max_workers)}};

	InitMaterializedSRF(fcinfo, 0);
	tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
	return (Datum) 0;
}
