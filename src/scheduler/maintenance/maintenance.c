/*
 * maintenance.c
 *	  The scheduler's housekeeping: trim the log and history, and sweep up.
 *
 * Statements clean up after themselves where they can do so without waiting.
 * This catches the rest, and what a rollback left.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "model/answers.h"
#include "model/key.h"
#include "source/identity_dump.h"
#include "capture/status.h"
#include "capture/tracking.h"
#include "catalog/definition.h"
#include "catalog/locks.h"
#include "refresh/table.h"
#include "scheduler/maintenance/maintenance.h"
#include "scheduler/missed_lag.h"
#include "scheduler/transaction.h"
#include "scheduler/turns.h"
#include "scheduler/pool/usage.h"
#include "task/run.h"
#include "stream/retention.h"

#define SOURCES_INTERVAL_MS 1000
#define TABLES_INTERVAL_MS 60000
#define TIME_SLICE_MS 5
#define BATCHES_PER_TRIM 64

typedef struct Visit
{
	Oid relid;
	TrimOutcome outcome;
} Visit;

typedef struct SweepKind
{
	int interval_ms;
	const char *storages[2]; /* whose keys are the relations to visit */
	AttemptBody visit;
} SweepKind;

typedef struct Listing
{
	const SweepKind *kind;
	Sweep *sweep;
} Listing;

static void
visit_source(void *arg)
{
	Visit *visit = arg;

	visit->outcome = tracking_trim(visit->relid, BATCHES_PER_TRIM);
}

static void
visit_table(void *arg)
{
	Visit *visit = arg;

	if (!ConditionalLockRelationOid(visit->relid, AccessShareLock))
		return;
	if (is_dynamic_table(visit->relid))
		history_trim(visit->relid);
	else if (lock_take(visit->relid, LOCK_TO_REFRESH, LOCK_NO_WAIT) && !is_dynamic_table(visit->relid))
		refresh_forget(visit->relid);
	visit->outcome = TIDY_DONE;
}

/* Of a graph's root or of a dynamic table, whichever the OID is. */
static void
visit_records(void *arg)
{
	Visit *visit = arg;

	graph_runs_trim(visit->relid);
	missed_lag_trim(visit->relid);
	visit->outcome = TIDY_DONE;
}

static void
tidy_usage(void *arg)
{
	usage_forget_dropped();
}

/* For roles that were dropped or renamed in another database. */
static void
update_trackers(void *arg)
{
	definition_update_trackers();
}

/* For the labels that a statement could not write without waiting. */
static void
record_identities(void *arg)
{
	identity_dump_record_all();
}

static void
list_relations(void *arg)
{
	const Listing *listing = arg;
	List *relids = list_concat(private_table_keys(listing->kind->storages[0]), private_table_keys(listing->kind->storages[1]));
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	list_sort(relids, list_oid_cmp);
	list_deduplicate_oid(relids);
	listing->sweep->pending = list_copy(relids);
	MemoryContextSwitchTo(caller);
}

/* Where no WAL was written, nothing can have become garbage. */
static void
start_sweep(Sweep *sweep, const SweepKind *kind, TimestampTz now)
{
	XLogRecPtr wal_end = capture_wal_end();
	Listing listing = {kind, sweep};

	sweep->last_start = now;
	if (wal_end == sweep->wal_end && !sweep->left_work)
		return;
	sweep->wal_end = wal_end;
	sweep->left_work = !scheduler_try_transaction(list_relations, &listing);
}

static TimestampTz
continue_sweep(Sweep *sweep, const SweepKind *kind)
{
	TimestampTz start = GetCurrentTimestamp();

	if (sweep->pending == NIL && TimestampDifferenceExceeds(sweep->last_start, start, kind->interval_ms))
		start_sweep(sweep, kind, start);
	while (sweep->pending != NIL)
	{
		Visit visit = {llast_oid(sweep->pending), TIDY_BUSY};

		if (TimestampDifferenceExceeds(start, GetCurrentTimestamp(), TIME_SLICE_MS))
			return start;
		if (!scheduler_try_transaction(kind->visit, &visit) || visit.outcome == TIDY_BUSY)
			sweep->left_work = true;
		else if (visit.outcome == TIDY_MORE)
			continue;
		sweep->pending = list_delete_last(sweep->pending);
	}
	return TimestampTzPlusMilliseconds(sweep->last_start, kind->interval_ms);
}

static void
enforce_retention(void *due)
{
	*(TimestampTz *) due = retention_enforce();
}

/* With no WAL written, only the clock can give a stream work. */
static void
tend_streams(Maintenance *janitor)
{
	Sweep *sweep = &janitor->streams;
	TimestampTz now = GetCurrentTimestamp();
	XLogRecPtr wal_end = capture_wal_end();

	if (!TimestampDifferenceExceeds(sweep->last_start, now, SOURCES_INTERVAL_MS) ||
		(wal_end == sweep->wal_end && now < janitor->streams_due && !sweep->left_work))
		return;
	sweep->last_start = now;
	sweep->wal_end = wal_end;
	sweep->left_work = !scheduler_try_transaction(enforce_retention, &janitor->streams_due);
}

static void
tidy_models(void *oldest_answer)
{
	key_sweep();
	*(TimestampTz *) oldest_answer = answers_trim();
}

static void
tend_models(Maintenance *janitor)
{
	Sweep *sweep = &janitor->models;
	TimestampTz now = GetCurrentTimestamp();
	XLogRecPtr wal_end = capture_wal_end();

	if (!TimestampDifferenceExceeds(sweep->last_start, now, SOURCES_INTERVAL_MS) ||
		(wal_end == sweep->wal_end && now < answers_expiry(janitor->oldest_answer) && !sweep->left_work))
		return;
	sweep->last_start = now;
	sweep->wal_end = wal_end;
	sweep->left_work = !scheduler_try_transaction(tidy_models, &janitor->oldest_answer);
}

void
maintenance_begin(Maintenance *janitor)
{
	TimestampTz trimmed_at = turn_notes()->history_trimmed_at;

	*janitor = (Maintenance){.tables.last_start = trimmed_at, .records.last_start = trimmed_at, .usage_tidied_at = trimmed_at};
}

bool
maintenance_is_idle(const Maintenance *janitor)
{
	return janitor->sources.pending == NIL && janitor->tables.pending == NIL && janitor->records.pending == NIL;
}

static void
look_for_garbage(void *arg)
{
	bool *is_clean = arg;

	*is_clean = private_table_keys(PRIVATE_SOURCES) == NIL && private_table_keys(PRIVATE_LOG) == NIL && shared_try_lock_unused_database();
}

bool
maintenance_finish(Maintenance *janitor, TimestampTz *due)
{
	bool is_clean = false;

	if (!maintenance_is_idle(janitor) || !scheduler_try_transaction(look_for_garbage, &is_clean) || !is_clean ||
		!scheduler_try_transaction(tidy_models, &janitor->oldest_answer))
		return false;
	*due = answers_expiry(janitor->oldest_answer);
	return true;
}

TimestampTz
maintenance_work(Maintenance *janitor)
{
	static const SweepKind sources = {SOURCES_INTERVAL_MS, {PRIVATE_SOURCES, PRIVATE_LOG}, visit_source};
	static const SweepKind tables = {TABLES_INTERVAL_MS, {PRIVATE_STATUS, PRIVATE_HISTORY}, visit_table};
	static const SweepKind records = {TABLES_INTERVAL_MS, {PRIVATE_GRAPH_RUNS, PRIVATE_MISSED_LAGS}, visit_records};
	TimestampTz next_records = continue_sweep(&janitor->records, &records);
	TimestampTz next_sources = continue_sweep(&janitor->sources, &sources);
	TimestampTz next_tables = continue_sweep(&janitor->tables, &tables);

	tend_streams(janitor);
	tend_models(janitor);
	if (janitor->usage_tidied_at != janitor->records.last_start)
	{
		(void) scheduler_try_transaction(tidy_usage, NULL);
		(void) scheduler_try_transaction(record_identities, NULL);
		(void) scheduler_try_transaction(update_trackers, NULL);
	}
	janitor->usage_tidied_at = janitor->records.last_start;
	if (maintenance_is_idle(janitor))
		turn_notes()->history_trimmed_at = Min(janitor->tables.last_start, janitor->records.last_start);
	next_tables = Min(next_tables, next_records);
	return Min(next_sources, next_tables);
}
