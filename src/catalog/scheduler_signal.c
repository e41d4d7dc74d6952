/*
 * scheduler_signal.c
 *	  Tell the scheduler, on commit, that there is something new to read.
 *
 * To send a signal is to invalidate the relation cache entry of the private table that stands
 * for it.  The scheduler's invalidation callbacks count what arrives.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "catalog/extension.h"
#include "catalog/private_table.h"
#include "catalog/scheduler_signal.h"
#include "util/relation_callbacks.h"
#include "util/shared.h"

static const char *const relation_names[SCHEDULER_SIGNAL_COUNT] = {
	[SCHEDULER_SIGNAL_TASKS] = PRIVATE_GRAPH_RUNS,
	[SCHEDULER_SIGNAL_TASK_REQUESTS] = PRIVATE_TASK_REQUESTS,
	[SCHEDULER_SIGNAL_WEBHOOKS] = PRIVATE_WEBHOOKS,
	[SCHEDULER_SIGNAL_STREAMS] = PRIVATE_STREAMS,
};

/* In the scheduler. */
static Oid relids[SCHEDULER_SIGNAL_COUNT];
static uint64 counts[SCHEDULER_SIGNAL_COUNT];
static List *watched_functions; /* their hash values in the PROCOID cache; in TopMemoryContext */

void
scheduler_signal_send(SchedulerSignal kind)
{
	Assert(relation_names[kind] != NULL);
	if (IsBinaryUpgrade || !OidIsValid(installed_extension()))
		return;
	CacheInvalidateRelcacheByRelid(private_table_relid(relation_names[kind]));
	shared_wake_after_transaction(ROLE_SCHEDULER);
}

/* InvalidOid means that every relation may have changed. */
static void
on_relation_change(Datum arg, Oid relid)
{
	for (int kind = 0; kind < SCHEDULER_SIGNAL_COUNT; kind++)
		if (!OidIsValid(relid) || relid == relids[kind])
			counts[kind]++;
}

static void
on_catalog_change(Datum kind, int cache, uint32 hash)
{
	counts[DatumGetInt32(kind)]++;
}

/* A hash value of 0 means that every function may have changed. */
static void
on_function_change(Datum arg, int cache, uint32 hash)
{
	if (hash == 0 || list_member_int(watched_functions, (int) hash))
		counts[SCHEDULER_SIGNAL_TASKS]++;
}

void
scheduler_signal_watch_functions(List *oids)
{
	List *hashes = NIL;
	List *former = watched_functions;
	MemoryContext caller;
	ListCell *cell;

	foreach(cell, oids)
		hashes = lappend_int(hashes, (int) GetSysCacheHashValue1(PROCOID, ObjectIdGetDatum(lfirst_oid(cell))));
	caller = MemoryContextSwitchTo(TopMemoryContext);
	watched_functions = list_copy(hashes);
	MemoryContextSwitchTo(caller);
	list_free(former);
}

void
scheduler_signal_listen(void)
{
	static bool listening;

	Assert(IsTransactionState());
	if (!listening)
	{
		relation_callbacks_add(on_relation_change);
		CacheRegisterSyscacheCallback(PROCOID, on_function_change, (Datum) 0);
		CacheRegisterSyscacheCallback(FOREIGNSERVEROID, on_catalog_change, Int32GetDatum(SCHEDULER_SIGNAL_WAREHOUSES));
		CacheRegisterSyscacheCallback(AUTHOID, on_catalog_change, Int32GetDatum(SCHEDULER_SIGNAL_ROLES));
	}
	listening = true;
	for (int kind = 0; kind < SCHEDULER_SIGNAL_COUNT; kind++)
	{
		if (relation_names[kind] != NULL)
			relids[kind] = private_table_relid(relation_names[kind]);
		counts[kind]++;
	}
}

uint64
scheduler_signal_count(SchedulerSignal kind)
{
	return counts[kind];
}
