/*
 * pool_manager.c
 *	  All the warehouses of the scheduler's database.
 *
 * Warehouses share nothing but the server's background worker slots.  When one
 * that has no worker can get no slot, the rest of the round starts nothing.  The
 * workers that are left idle exit, and the job that waited longest gets a slot.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/definition.h"
#include "catalog/scheduler_signal.h"
#include "catalog/warehouses.h"
#include "util/process.h"
#include "util/worker_budget.h"
#include "scheduler/pool/pool_manager.h"
#include "scheduler/transaction.h"
#include "scheduler/pool/usage.h"

#define COURIERS 2

static List *warehouses;
static uint64 seen_rings;
static bool round_is_stalled;

static Warehouse *
find_or_add(const char *name, bool add)
{
	MemoryContext caller;
	Warehouse *warehouse;
	ListCell *cell;

	foreach(cell, warehouses)
		if (strcmp(((Warehouse *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	if (!add)
		return NULL;

	caller = MemoryContextSwitchTo(TopMemoryContext);
	warehouse = palloc0(sizeof(Warehouse));
	strlcpy(warehouse->name, name, sizeof(warehouse->name));
	warehouses = lappend(warehouses, warehouse);
	MemoryContextSwitchTo(caller);
	return warehouse;
}

static void
declare(const char *name, int size)
{
	Warehouse *warehouse = find_or_add(name, true);

	warehouse->declared_size = size;
	warehouse->is_dropped = false;
}

static void
reload(void *arg)
{
	uint64 rings = scheduler_signal_count(SCHEDULER_SIGNAL_WAREHOUSES);
	List *servers = server_list(&warehouse_kind);
	ListCell *cell;

	foreach(cell, warehouses)
		((Warehouse *) lfirst(cell))->is_dropped = true;
	declare(DEFAULT_WAREHOUSE, 0);
	declare(WEBHOOK_WAREHOUSE, COURIERS);
	foreach(cell, servers)
		declare(((ForeignServer *) lfirst(cell))->servername, warehouse_declared_size(lfirst(cell)));
	seen_rings = rings;
}

void
pool_manager_begin_round(void)
{
	bool gives_way = budget_is_wanted_elsewhere();
	ListCell *cell;

	if (seen_rings != scheduler_signal_count(SCHEDULER_SIGNAL_WAREHOUSES))
		(void) scheduler_try_transaction(reload, NULL);
	round_is_stalled = false;
	foreach(cell, warehouses)
	{
		Warehouse *warehouse = lfirst(cell);

		warehouse->queued = 0;
		warehouse->lacks_slot = false;
		if (gives_way)
			(void) warehouse_supervise(warehouse, false);
	}
}

Warehouse *
pool_manager_find(const char *name)
{
	Warehouse *warehouse = find_or_add(name, false);

	return warehouse != NULL && !warehouse->is_dropped ? warehouse : find_or_add(DEFAULT_WAREHOUSE, true);
}

bool
pool_manager_has_room(Warehouse *warehouse)
{
	bool has_room = warehouse_has_room(warehouse);

	warehouse->queued += !has_room;
	return has_room;
}

bool
pool_manager_submit(Warehouse *warehouse, Job *job)
{
	if (!pool_manager_has_room(warehouse))
		return false;
	strlcpy(job->warehouse, warehouse->name, sizeof(job->warehouse));
	if (!round_is_stalled && !warehouse->lacks_slot && warehouse_submit(warehouse, job))
		return true;

	warehouse->queued++;
	warehouse->lacks_slot = true;
	round_is_stalled |= warehouse->workers == NIL;
	return false;
}

static void
publish_load(Warehouse *warehouse, TimestampTz now)
{
	WarehouseLoad load = warehouse_load(warehouse);

	if (!warehouse->lacks_slot)
		warehouse->lacks_slot_since = 0;
	else if (warehouse->lacks_slot_since == 0)
		warehouse->lacks_slot_since = now;
	load.lacks_slot = warehouse->lacks_slot && TimestampDifferenceExceeds(warehouse->lacks_slot_since, now, NO_ROOM_PATIENCE_MS);
	if (load.lacks_slot)
		process_report_no_room(ROLE_WORKER);
	usage_publish(warehouse->name, &load);
}

TimestampTz
pool_manager_end_round(bool expects_work)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz next = DT_NOEND;
	ListCell *cell;

	foreach(cell, warehouses)
		if (((Warehouse *) lfirst(cell))->lacks_slot)
		{
			shared_note_scarcity();
			next = TimestampTzPlusMilliseconds(now, NO_ROOM_RETRY_MS);
		}
	foreach(cell, warehouses)
	{
		Warehouse *warehouse = lfirst(cell);
		TimestampTz tend_at = warehouse_supervise(warehouse, expects_work && !warehouse->is_dropped);

		next = Min(next, tend_at);
		publish_load(warehouse, now);
		if (warehouse->is_dropped && warehouse->workers == NIL)
		{
			warehouses = foreach_delete_current(warehouses, cell);
			pfree(warehouse);
		}
	}
	return next;
}

WarehouseLoad
pool_manager_load(void)
{
	WarehouseLoad total = {0};
	ListCell *cell;

	foreach(cell, warehouses)
	{
		WarehouseLoad load = warehouse_load(lfirst(cell));

		total.workers += load.workers;
		total.busy += load.busy;
		total.queued += load.queued;
	}
	return total;
}

bool
pool_manager_next_event(JobEvent *event)
{
	ListCell *cell;

	foreach(cell, warehouses)
		if (warehouse_next_event(lfirst(cell), event))
		{
			if (event->kind != JOB_RELEASED_ANCESTORS && event->job.kind != JOB_WEBHOOKS)
				usage_add(event);
			return true;
		}
	return false;
}

void
pool_manager_interrupt(int64 run)
{
	ListCell *cell;

	foreach(cell, warehouses)
		warehouse_cancel_run(lfirst(cell), run);
}

Oid
pool_manager_refreshing(Oid target)
{
	Oid relid = InvalidOid;
	ListCell *cell;

	foreach(cell, warehouses)
		if (!OidIsValid(relid))
			relid = warehouse_current_table(lfirst(cell), target);
	return relid;
}

void
pool_manager_close(void)
{
	ListCell *cell;

	foreach(cell, warehouses)
		warehouse_close(lfirst(cell));
}
