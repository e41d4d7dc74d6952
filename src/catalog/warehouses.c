/*
 * warehouses.c
 *	  What users have declared about warehouses.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "catalog/pg_database.h"
#include "catalog/pg_foreign_server.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "catalog/definition.h"
#include "catalog/warehouses.h"
#include "compat.h"
#include "util/json.h"
#include "util/owner.h"
#include "util/process.h"

#define MAX_WAREHOUSE_SIZE 1024

PG_FUNCTION_INFO_V1(dt_validate_warehouse);

const ServerKind warehouse_kind = {"warehouse", "dynamic_tables_warehouse"};

const char *
warehouse_resolve(const char *text, Oid role)
{
	const char *name = server_parse_name(text);
	const ForeignServer *server = server_find(&warehouse_kind, name, true);

	if (server == NULL && strcmp(name, DEFAULT_WAREHOUSE) != 0)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("warehouse \"%s\" does not exist", name),
				 errhint("The view dynamic_tables.warehouses lists them.")));
	if (server != NULL)
		server_require_usage(&warehouse_kind, server, role);
	return name;
}

void
warehouse_check_new_name(const char *name)
{
	if (strcmp(name, DEFAULT_WAREHOUSE) == 0 && !object_ownercheck(DatabaseRelationId, MyDatabaseId, GetUserId()))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("must be owner of warehouse \"%s\"", name),
				 errdetail("It belongs to the database's owner until it is first altered.")));
}

int
warehouse_declared_size(const ForeignServer *server)
{
	const char *size = server_option(server->options, "max_workers");

	return size != NULL ? pg_strtoint32(size) : 0;
}

/* A JSON value as the text of a setting's value.  The name is for the error message. */
static char *
setting_value(const char *name, const Json *value)
{
	if (json_is(value, "string"))
		return json_string(value);
	if (json_is(value, "boolean"))
		return json_is_true(value) ? "on" : "off";
	if (!json_is(value, "number"))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("the value of setting \"%s\" must be a string, a number or a boolean", name)));
	return json_text(value);
}

/* Parse the option "settings", which may be NULL, into DefElems. */
static List *
parse_settings(const char *json)
{
	const Json *object = json_read(json != NULL ? json : "{}");
	List *settings = NIL;
	ListCell *cell;

	if (!json_is(object, "object"))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("the settings of a warehouse must be a JSON object"),
				 errhint("For example, {\"work_mem\": \"256MB\"}.")));
	foreach(cell, json_members(object))
	{
		const JsonMember *setting = lfirst(cell);

		settings = lappend(settings, makeDefElem(setting->key, (Node *) makeString(setting_value(setting->key, setting->value)), -1));
	}
	return settings;
}

List *
warehouse_settings(const char *name)
{
	const ForeignServer *server = server_find(&warehouse_kind, name, true);

	return server != NULL ? parse_settings(server_option(server->options, "settings")) : NIL;
}

static void
set_as_role(DefElem *setting, Oid role)
{
	set_config_option_ext(setting->defname, defGetString(setting), superuser_arg(role) ? PGC_SUSET : PGC_USERSET,
						  PGC_S_SESSION, role, GUC_ACTION_SET, true, ERROR, false);
}

List *
warehouse_apply_settings(const char *name, Oid role)
{
	const ForeignServer *server = server_find(&warehouse_kind, name, true);
	List *settings;
	ListCell *cell;

	if (server == NULL)
		return NIL;
	server_require_usage(&warehouse_kind, server, role);
	settings = parse_settings(server_option(server->options, "settings"));
	foreach(cell, settings)
		set_as_role(lfirst(cell), role);
	return settings;
}

/*
 * Raise an error unless a warehouse may have this setting, and the current user may set it to
 * this value.
 */
static void
check_setting(DefElem *setting)
{
	const char *name = setting->defname;

	if (owner_setting_is_fixed(name))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("a warehouse cannot set \"%s\"", name),
				 errdetail("It can change a result, so each dynamic table and task keeps the value that it was created with.")));
	if (process_setting_is_reserved(name))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("a warehouse cannot set \"%s\"", name),
				 errdetail("Workers manage their own role and transactions.")));

	/*
	 * Make the check of ALTER ROLE ... SET.  That also refuses an ordinary user the settings
	 * of a library that is not loaded, since those may prove to be for superusers only.
	 */
	(void) GUCArrayAdd(NULL, name, defGetString(setting));
}

static void
check_size(const char *text)
{
	int size = pg_strtoint32(text);

	if (size < 1 || size > MAX_WAREHOUSE_SIZE)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("max_workers must be between 1 and %d", MAX_WAREHOUSE_SIZE)));
}

/*
 * The validator of the warehouses' foreign-data wrapper.  Its arguments are the options and
 * their catalog.
 */
Datum
dt_validate_warehouse(PG_FUNCTION_ARGS)
{
	bool is_server = PG_GETARG_OID(1) == ForeignServerRelationId;
	ListCell *cell;
	ListCell *setting;

	foreach(cell, untransformRelOptions(PG_GETARG_DATUM(0)))
	{
		DefElem *option = lfirst(cell);

		if (is_server && strcmp(option->defname, "max_workers") == 0)
			check_size(defGetString(option));
		else if (is_server && strcmp(option->defname, "settings") == 0)
		{
			foreach(setting, parse_settings(defGetString(option)))
				check_setting(lfirst(setting));
		}
		else
			ereport(ERROR,
					(errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
					 errmsg("invalid option \"%s\" for a warehouse", option->defname)));
	}
	PG_RETURN_VOID();
}
