/*
 * scheduler_signal.c
 *	  Tell the scheduler, on commit, that there is something new to read.
 *
 * A ring is a cache invalidation of one of our relations, so it is
 * transactional, and survives PREPARE TRANSACTION.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "catalog/scheduler_signal.h"
#include "catalog/private_table.h"
#include "util/shared.h"

static const char *const relation_names[SCHEDULER_SIGNAL_COUNT] = {
	[SCHEDULER_SIGNAL_TASKS] = PRIVATE_GRAPH_RUNS,
	[SCHEDULER_SIGNAL_TASK_REQUESTS] = PRIVATE_TASK_REQUESTS,
	[SCHEDULER_SIGNAL_WEBHOOKS] = PRIVATE_WEBHOOKS,
};

static Oid relids[SCHEDULER_SIGNAL_COUNT];
static uint64 rings[SCHEDULER_SIGNAL_COUNT];
static List *watched_functions; /* their hashes in the PROCOID cache */

void
scheduler_signal_send(SchedulerSignal bell)
{
	if (IsBinaryUpgrade || !OidIsValid(installed_extension()))
		return;
	CacheInvalidateRelcacheByRelid(private_table_relid(relation_names[bell]));
	shared_wake_after_transaction(ROLE_SCHEDULER);
}

static void
on_relation_change(Datum arg, Oid relid)
{
	for (int bell = 0; bell < SCHEDULER_SIGNAL_COUNT; bell++)
		if (!OidIsValid(relid) || relid == relids[bell])
			rings[bell]++;
}

static void
on_catalog_change(Datum bell, int cache, uint32 hash)
{
	rings[DatumGetInt32(bell)]++;
}

static void
on_function_change(Datum arg, int cache, uint32 hash)
{
	if (hash == 0 || list_member_int(watched_functions, (int) hash))
		rings[SCHEDULER_SIGNAL_TASKS]++;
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

	if (!listening)
	{
		CacheRegisterRelcacheCallback(on_relation_change, (Datum) 0);
		CacheRegisterSyscacheCallback(PROCOID, on_function_change, (Datum) 0);
		CacheRegisterSyscacheCallback(FOREIGNSERVEROID, on_catalog_change, Int32GetDatum(SCHEDULER_SIGNAL_WAREHOUSES));
		CacheRegisterSyscacheCallback(AUTHOID, on_catalog_change, Int32GetDatum(SCHEDULER_SIGNAL_ROLES));
	}
	listening = true;
	for (int bell = 0; bell < SCHEDULER_SIGNAL_COUNT; bell++)
	{
		if (relation_names[bell] != NULL)
			relids[bell] = private_table_relid(relation_names[bell]);
		rings[bell]++;
	}
}

uint64
scheduler_signal_count(SchedulerSignal bell)
{
	return rings[bell];
}
