/*
 * drops.c
 *	  Clean up after dynamic tables, and the extension itself, are dropped.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "capture/tracking.h"
#include "catalog/definition.h"
#include "catalog/private_table.h"
#include "commands/drops.h"
#include "refresh/table.h"
#include "source/identity_dump.h"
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
