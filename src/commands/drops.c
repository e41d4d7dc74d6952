/*
 * drops.c
 *	  Clean up after dynamic tables, and the extension itself, are dropped.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "catalog/pg_extension.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "capture/tracking.h"
#include "catalog/access.h"
#include "catalog/definition.h"
#include "catalog/locks.h"
#include "catalog/private_table.h"
#include "commands/drops.h"
#include "compat.h"
#include "refresh/table.h"
#include "source/identity_dump.h"
#include "util/run_utility.h"
#include "util/settings.h"
#include "util/shared.h"

/* OIDs of the dynamic tables that the current statement has begun to drop, in TopMemoryContext. */
static List *dropped_tables;

void
drops_before_relation(Oid relid)
{
	if (get_rel_relkind(relid) != RELKIND_MATVIEW)
		return;
	if (is_private_table(relid))
	{
		/* The extension is going, by whatever statement. */
		if (strcmp(get_rel_name(relid), PRIVATE_SOURCES) != 0)
			return;
		tracking_stop_all(relid);
		definition_erase_all();
		identity_dump_erase_all();
		shared_wake_after_transaction(ROLE_SCHEDULER);
	}
	else if (is_dynamic_table(relid))
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		dropped_tables = lappend_oid(dropped_tables, relid);
		MemoryContextSwitchTo(caller);
	}
}

/*
 * This waits for the statement's end, because its cascade may take our own
 * relations too.  The list can hold what a failed statement left there.
 */
void
drops_after_statement(void)
{
	List *relids;
	ListCell *cell;

	if (dropped_tables == NIL || !IsTransactionState() || !ActiveSnapshotSet())
		return;
	relids = list_copy(dropped_tables);
	list_free(dropped_tables);
	dropped_tables = NIL;

	CommandCounterIncrement();
	if (!OidIsValid(installed_extension()))
		return;
	foreach(cell, relids)
		if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(lfirst_oid(cell))))
			refresh_forget(lfirst_oid(cell));
}

void
drops_after_failure(void)
{
	list_free(dropped_tables);
	dropped_tables = NIL;
}

void
drops_note_server(void)
{
	if (OidIsValid(installed_extension()))
		shared_wake_after_transaction(ROLE_SCHEDULER);
}

/* A refresh under way could add to the extension after its members are listed. */
void
drops_before_statement(const DropStmt *statement)
{
	ListCell *cell;

	if (statement->removeType != OBJECT_EXTENSION || !list_member(statement->objects, makeString(EXTENSION_NAME)) ||
		!OidIsValid(installed_extension()) || !object_ownercheck(ExtensionRelationId, installed_extension(), GetUserId()))
		return;
	foreach(cell, definition_relids())
		lock_take(lfirst_oid(cell), LOCK_TO_REDEFINE, 0);
}

void
drops_drop_table(Oid relid, DropBehavior behavior)
{
	DropStmt *statement = makeNode(DropStmt);

	statement->removeType = OBJECT_MATVIEW;
	statement->behavior = behavior;
	statement->objects = list_make1(list_make2(makeString(get_namespace_name(get_rel_namespace(relid))),
											   makeString(get_rel_name(relid))));
	CommandCounterIncrement();
	run_utility_statement((Node *) statement, psprintf("DROP MATERIALIZED VIEW %s", access_qualified_name(relid)));
}
