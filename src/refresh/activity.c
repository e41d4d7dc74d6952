/*
 * activity.c
 *	  Show other sessions how far a refresh has got.
 *
 * Each process has a slot in shared memory, which the view refresh_progress reads.  PostgreSQL
 * already counts the rows that a process reads and writes, in the process's own memory.  A timer
 * copies those counts into the slot.  So the loops that handle rows do no extra work, and a short
 * refresh does next to none.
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

typedef struct ActivitySlot
{
	slock_t mutex;	   /* protects "activity" */
	Activity activity; /* its pid is 0 while the process refreshes nothing */

	/* A signal handler writes these, and must take no lock. */
	volatile int64 source_rows_read;
	volatile int64 rows_written;
} ActivitySlot;

/*
 * Where this process finds the counts of its current refresh.  They stay in place until the
 * transaction ends.
 */
typedef struct ActivityCounters
{
	ActivitySlot *slot; /* NULL while there is no refresh */
	SubTransactionId subtransaction;
	int level;			  /* the nesting level of that subtransaction */
	PendingCounts *table; /* of the dynamic table; NULL if track_counts is off */
	List *sources;		  /* PendingCounts of the inputs; NIL for an incremental refresh */
	int64 read_before;	  /* rows_read() when the refresh began */
} ActivityCounters;

static ActivitySlot *slots;
static ActivityCounters counters;
static TimeoutId timer = MAX_TIMEOUTS;

void
activity_request_memory(void)
{
	RequestAddinShmemSpace(mul_size(MaxBackends, sizeof(ActivitySlot)));
}

void
activity_attach_memory(void)
{
	bool found;

	slots = ShmemInitStruct("dynamic_tables activity", mul_size(MaxBackends, sizeof(ActivitySlot)), &found);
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

	foreach(cell, counters.sources)
		total += pending_counts_rows_read(lfirst(cell));
	return total;
}

/* The timer's handler.  It runs in a signal handler. */
static void
publish_counts(void)
{
	int64 written = counters.table != NULL ? pending_counts_subtransaction_writes(counters.table, counters.level) : -1;

	if (counters.sources != NIL)
		counters.slot->source_rows_read = rows_read() - counters.read_before;
	if (written >= 0)
		counters.slot->rows_written = written;
}

void
activity_end(void)
{
	if (counters.slot == NULL)
		return;
	disable_timeout(timer, false);
	SpinLockAcquire(&counters.slot->mutex);
	counters.slot->activity.pid = 0;
	SpinLockRelease(&counters.slot->mutex);
	list_free(counters.sources);
	counters = (ActivityCounters){0};
}

static void
end_with_subtransaction(SubXactEvent event, SubTransactionId ending, SubTransactionId parent, void *arg)
{
	if (ending == counters.subtransaction && (event == SUBXACT_EVENT_COMMIT_SUB || event == SUBXACT_EVENT_ABORT_SUB))
		activity_end();
}

/* The inputs' PendingCounts, as a list in TopTransactionContext. */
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

	Assert(counters.slot == NULL && IsSubTransaction());
	namestrcpy(&activity.schema_name, get_namespace_name(RelationGetNamespace(table)));
	if (timer == MAX_TIMEOUTS)
	{
		RegisterSubXactCallback(end_with_subtransaction, NULL);
		timer = RegisterTimeout(USER_TIMEOUT, publish_counts);
	}
	counters = (ActivityCounters){&slots[MyProc - ProcGlobal->allProcs], GetCurrentSubTransactionId(),
								  GetCurrentTransactionNestLevel(), statistics, sources};
	counters.read_before = rows_read();

	SpinLockAcquire(&counters.slot->mutex);
	counters.slot->activity = activity;
	counters.slot->source_rows_read = sources != NIL ? 0 : -1;
	counters.slot->rows_written = statistics != NULL ? 0 : -1;
	SpinLockRelease(&counters.slot->mutex);
	enable_timeout_every(timer, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), PUBLISH_MS), PUBLISH_MS);
}

void
activity_computed(int64 rows)
{
	Assert(counters.slot != NULL);

	SpinLockAcquire(&counters.slot->mutex);
	counters.slot->activity.rows_computed = rows;
	SpinLockRelease(&counters.slot->mutex);
}

List *
activity_list(void)
{
	List *activities = NIL;

	for (ActivitySlot *slot = slots; slot < slots + MaxBackends; slot++)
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
