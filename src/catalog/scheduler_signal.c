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

static const char *const relation_names[DOORBELL_COUNT] = {
	[DOORBELL_TASKS] = STORAGE_GRAPH_RUNS,
	[DOORBELL_TASK_REQUESTS] = STORAGE_TASK_REQUESTS,
	[DOORBELL_WEBHOOKS] = STORAGE_WEBHOOKS,
};

static Oid relids[DOORBELL_COUNT];
static uint64 rings[DOORBELL_COUNT];
static List *watched_functions; /* their hashes in the PROCOID cache */

void
doorbell_ring(Doorbell bell)
{
	if (IsBinaryUpgrade || !OidIsValid(storage_extension()))
		return;
	CacheInvalidateRelcacheByRelid(storage_relid(relation_names[bell]));
	shared_wake_after_transaction(ROLE_SCHEDULER);
}

static void
on_relation_change(Datum arg, Oid relid)
{
	for (int bell = 0; bell < DOORBELL_COUNT; bell++)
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
		rings[DOORBELL_TASKS]++;
}

void
doorbell_watch_functions(List *oids)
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
doorbell_listen(void)
{
	static bool listening;

	if (!listening)
	{
		CacheRegisterRelcacheCallback(on_relation_change, (Datum) 0);
		CacheRegisterSyscacheCallback(PROCOID, on_function_change, (Datum) 0);
		CacheRegisterSyscacheCallback(FOREIGNSERVEROID, on_catalog_change, Int32GetDatum(DOORBELL_WAREHOUSES));
		CacheRegisterSyscacheCallback(AUTHOID, on_catalog_change, Int32GetDatum(DOORBELL_ROLES));
	}
	listening = true;
	for (int bell = 0; bell < DOORBELL_COUNT; bell++)
	{
		if (relation_names[bell] != NULL)
			relids[bell] = storage_relid(relation_names[bell]);
		rings[bell]++;
	}
}

uint64
doorbell_rings(Doorbell bell)
{
	return rings[bell];
}
