/*
 * activity.c
 *	  Show other sessions how far a refresh has got.
 *
 * PostgreSQL already counts the rows that a process reads and writes, in its
 * private memory.  A timer copies those counts to the process's slot, so the
 * loops that handle rows do nothing for it, and a short refresh next to nothing.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "storage/shmem.h"
#include "storage/spin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "internals/pending_counts.h"
#include "refresh/activity.h"

#define PUBLISH_MS 200

typedef struct Slot
{
	slock_t mutex;
	Activity activity; /* its pid is 0 while there is none */

	/* A signal handler writes these, and must take no lock. */
	volatile int64 source_rows_read;
	volatile int64 rows_written;
} Slot;

/* The statistics that it points to stay in place until the transaction ends. */
typedef struct Watch
{
	Slot *slot;
	SubTransactionId subtransaction;
	int level;
	PendingCounts *table;
	List *sources; /* PendingCounts */
	int64 read_before;
} Watch;

static Slot *slots;
static Watch watch;
static TimeoutId timer = MAX_TIMEOUTS;

void
activity_request_memory(void)
{
	RequestAddinShmemSpace(mul_size(MaxBackends, sizeof(Slot)));
}

void
activity_attach_memory(void)
{
	bool found;

	slots = ShmemInitStruct("dynamic_tables activity", mul_size(MaxBackends, sizeof(Slot)), &found);
	for (int i = 0; !found && i < MaxBackends; i++)
	{
		SpinLockInit(&slots[i].mutex);
		slots[i].activity.pid = 0;
	}
}

static int64
rows_read(void)
{
	int64 total = 0;
	ListCell *cell;

	foreach(cell, watch.sources)
		total += pending_counts_rows_read(lfirst(cell));
	return total;
}

/* A signal handler. */
static void
publish_counts(void)
{
	int64 written = watch.table != NULL ? pending_counts_subtransaction_writes(watch.table, watch.level) : -1;

	if (watch.sources != NIL)
		watch.slot->source_rows_read = rows_read() - watch.read_before;
	if (written >= 0)
		watch.slot->rows_written = written;
}

void
activity_end(void)
{
	if (watch.slot == NULL)
		return;
	disable_timeout(timer, false);
	SpinLockAcquire(&watch.slot->mutex);
	watch.slot->activity.pid = 0;
	SpinLockRelease(&watch.slot->mutex);
	list_free(watch.sources);
	watch = (Watch){0};
}

static void
end_with_subtransaction(SubXactEvent event, SubTransactionId ending, SubTransactionId parent, void *arg)
{
	if (ending == watch.subtransaction && (event == SUBXACT_EVENT_COMMIT_SUB || event == SUBXACT_EVENT_ABORT_SUB))
		activity_end();
}

static List *
source_statistics(const RefreshInputs *inputs)
{
	List *sources = NIL;
	ListCell *cell;

	foreach(cell, inputs->all)
	{
		Relation source = table_open(((RefreshInput *) lfirst(cell))->relid, AccessShareLock);
		PendingCounts *statistics = pending_counts_of(source);
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		if (statistics != NULL)
			sources = lappend(sources, statistics);
		MemoryContextSwitchTo(caller);
		table_close(source, NoLock);
	}
	return sources;
}

void
activity_begin(const Refresh *refresh, Relation table, int64 changes)
{
	bool is_whole = refresh->entry.action != ACTION_INCREMENTAL;
	List *sources = is_whole ? source_statistics(refresh->inputs) : NIL;
	Activity activity = {
		.pid = MyProcPid,
		.database = MyDatabaseId,
		.relid = RelationGetRelid(table),
		.owner = refresh->owner,
		.name = table->rd_rel->relname,
		.trigger = refresh->entry.trigger,
		.action = refresh->entry.action,
		.start_time = refresh->entry.start_time,
		.changes = is_whole ? -1 : changes,
		.source_rows_estimate = sources != NIL ? (int64) inputs_estimate_rows(refresh->inputs) : -1,
		.rows_computed = -1,
	};
	PendingCounts *statistics = pending_counts_of(table);

	Assert(watch.slot == NULL && IsSubTransaction());
	namestrcpy(&activity.schema_name, get_namespace_name(RelationGetNamespace(table)));
	if (timer == MAX_TIMEOUTS)
	{
		RegisterSubXactCallback(end_with_subtransaction, NULL);
		timer = RegisterTimeout(USER_TIMEOUT, publish_counts);
	}
	watch = (Watch){&slots[MyProc - ProcGlobal->allProcs], GetCurrentSubTransactionId(),
					GetCurrentTransactionNestLevel(), statistics, sources};
	watch.read_before = rows_read();

	SpinLockAcquire(&watch.slot->mutex);
	watch.slot->activity = activity;
	watch.slot->source_rows_read = sources != NIL ? 0 : -1;
	watch.slot->rows_written = statistics != NULL ? 0 : -1;
	SpinLockRelease(&watch.slot->mutex);
	enable_timeout_every(timer, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), PUBLISH_MS), PUBLISH_MS);
}

void
activity_computed(int64 rows)
{
	SpinLockAcquire(&watch.slot->mutex);
	watch.slot->activity.rows_computed = rows;
	SpinLockRelease(&watch.slot->mutex);
}

List *
activity_list(void)
{
	List *activities = NIL;

	for (Slot *slot = slots; slot < slots + MaxBackends; slot++)
	{
		Activity *activity = palloc(sizeof(Activity));

		SpinLockAcquire(&slot->mutex);
		*activity = slot->activity;
		activity->source_rows_read = slot->source_rows_read;
		activity->rows_written = slot->rows_written;
		SpinLockRelease(&slot->mutex);
		if (activity->pid != 0 && activity->database == MyDatabaseId)
			activities = lappend(activities, activity);
		else
			pfree(activity);
	}
	return activities;
}
