/*
 * stored_settings.c
 *	  Choose which settings of the defining session a dynamic table stores.
 *
 * A query's result can depend on settings, such as TimeZone or a custom setting that a row
 * security policy reads.  Workers have no user's session, so every refresh runs under the values
 * stored in the table's Definition.  The Definition also lists the sources whose policies the
 * owner has accepted as filters of the query.
 */
#include "postgres.h"

#include "access/table.h"
#include "commands/defrem.h"
#include "utils/rel.h"

#include "catalog/access.h"
#include "catalog/locks.h"
#include "commands/command_target.h"
#include "commands/stored_settings.h"
#include "query/query_settings.h"
#include "refresh/plans.h"
#include "util/owner.h"
#include "util/session_defaults.h"

PG_FUNCTION_INFO_V1(dt_accept_policies);

/*
 * The session's values of the settings that the query reads, as DefElems.  The query is rewritten
 * as the table's owner, so that it includes the policies that apply to the owner.
 */
static List *
settings_of_query(const Definition *definition)
{
	Relation table = table_open(definition->relid, AccessShareLock);
	SavedIdentity caller = owner_enter(table->rd_rel->relowner, definition->settings);
	const SessionReads *reads = session_reads_of_tree((Node *) plans_rewritten_query(table));

	owner_leave(caller);
	table_close(table, NoLock);
	return query_settings_capture(definition->relid, reads);
}

void
stored_settings_capture(Definition *definition)
{
	Assert(lock_is_held(definition->relid, LOCK_TO_REDEFINE));

	definition->settings = owner_capture_settings();
	definition->settings = list_concat(definition->settings, settings_of_query(definition));
	definition->accepted_policies = plans_sources_under_policy(definition->relid);
}

bool
stored_settings_update(Definition *definition)
{
	bool changed = false;
	ListCell *cell;

	foreach(cell, settings_of_query(definition))
	{
		DefElem *old = defaults_find(definition->settings, lfirst_node(DefElem, cell)->defname);

		if (old != NULL && strcmp(defGetString(old), defGetString(lfirst(cell))) == 0)
			continue;
		definition->settings = lappend(list_delete_ptr(definition->settings, old), lfirst(cell));
		changed = true;
	}
	return changed;
}

Datum
dt_accept_policies(PG_FUNCTION_ARGS)
{
	Oid relid = command_target_lock_argument(fcinfo, "accept_policies()");
	Definition *definition = definition_read(relid);

	definition->accepted_policies = plans_sources_under_policy(relid);
	definition_write(definition);
	PG_RETURN_VOID();
}
