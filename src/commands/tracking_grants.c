/*
 * tracking_grants.c
 *	  Grant and revoke the privilege to track a table, and keep it in step with DDL.
 *
 * A role that allow_tracking() has named is a "tracker" of the table, and may build dynamic tables
 * and streams on it.  Trackers are stored in the table's security label, of which PostgreSQL's
 * dependencies on roles know nothing.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "catalog/definition.h"
#include "catalog/tracking_privilege.h"
#include "commands/command_target.h"
#include "commands/tracking_grants.h"
#include "refresh/manual.h"
#include "util/arguments.h"
#include "util/settings.h"

PG_FUNCTION_INFO_V1(dt_allow_tracking);
PG_FUNCTION_INFO_V1(dt_disallow_tracking);

/* A text argument parsed as one identifier, so that it is folded to lower case unless quoted. */
static char *
role_argument(FunctionCallInfo fcinfo, int number)
{
	List *names;

	argument_require(fcinfo, number, "role");
	names = textToQualifiedNameList(PG_GETARG_TEXT_PP(number));
	if (list_length(names) != 1)
		ereport(ERROR, (errcode(ERRCODE_INVALID_NAME), errmsg("invalid name syntax")));
	return strVal(linitial(names));
}

/* The body of allow_tracking(table_name, role) and of disallow_tracking(). */
static void
set_tracker(FunctionCallInfo fcinfo, bool allow)
{
	Oid relid = RangeVarGetRelid(argument_name(fcinfo, 0), NoLock, false);
	const char *role_name = role_argument(fcinfo, 1);
	char kind = get_rel_relkind(relid);
	Definition *definition;
	Oid role;

	manual_require_writable(allow ? "allow_tracking()" : "disallow_tracking()");
	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE && kind != RELKIND_MATVIEW)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" is not a table or dynamic table", get_rel_name(relid)),
				 errhint("For a view, name the tables that it reads.")));

	/* Revoking from a role that no longer exists is no error. */
	role = get_role_oid(role_name, !allow);

	command_target_lock(relid);
	definition = definition_read(relid);
	definition->trackers = allow ? list_append_unique_oid(definition->trackers, role)
								 : list_delete_oid(definition->trackers, role);
	definition_write(definition);
}

Datum
dt_allow_tracking(PG_FUNCTION_ARGS)
{
	set_tracker(fcinfo, true);
	PG_RETURN_VOID();
}

Datum
dt_disallow_tracking(PG_FUNCTION_ARGS)
{
	set_tracker(fcinfo, false);
	PG_RETURN_VOID();
}

void
tracking_grants_forget(List *roles)
{
	ListCell *role;
	ListCell *relid;

	foreach(role, roles)
	{
		Oid oid = get_rolespec_oid(lfirst_node(RoleSpec, role), true);

		foreach(relid, OidIsValid(oid) ? definition_relids() : NIL)
			if (list_member_oid(definition_read(lfirst_oid(relid))->trackers, oid))
				tracking_privilege_remove(lfirst_oid(relid), oid);
	}
	tracking_privilege_update_labels();
}

void
tracking_grants_follow_label(const SecLabelStmt *statement)
{
	if (statement->provider == NULL || strcmp(statement->provider, EXTENSION_NAME) != 0 ||
		(statement->objtype != OBJECT_TABLE && statement->objtype != OBJECT_MATVIEW))
		return;
	CommandCounterIncrement();
	tracking_privilege_resolve_names(RangeVarGetRelid(makeRangeVarFromNameList(castNode(List, statement->object)), NoLock, false));
}
