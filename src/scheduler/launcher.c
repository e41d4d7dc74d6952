/*
 * launcher.c
 *	  The one process that starts the databases' schedulers.
 *
 * It cannot see inside a database, so it tries a scheduler once in each, which
 * withdraws if there is nothing to maintain.  A transaction that makes work for
 * a scheduler requests one.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "model/usage.h"
#include "capture/orphan_slots.h"
#include "compat.h"
#include "util/attempt.h"
#include "util/freshness.h"
#include "util/process.h"
#include "util/worker_budget.h"
#include "scheduler/launcher.h"
#include "scheduler/turns.h"
#include "scheduler/pool/usage.h"

#define RESTART_SECONDS 1
#define RECHECK_MS 50
#define STANDBY_POLL_MS 200

/* How often to count other software's workers, while any database is served, and to wake at all. */
#define MEASURE_INTERVAL_MS 1000
#define MAX_SLEEP_MS 10000

PGDLLEXPORT void dt_launcher_main(Datum argument);

typedef struct KnownDatabase
{
	Oid database;
	bool tried;
	Supervised scheduler;
	TimestampTz retry_at; /* after a failure of its scheduler */
} KnownDatabase;

void
launcher_register(void)
{
	BackgroundWorker worker;

	process_describe(&worker, ROLE_LAUNCHER, InvalidOid);
	worker.bgw_start_time = BgWorkerStart_ConsistentState;
	worker.bgw_restart_time = RESTART_SECONDS;
	RegisterBackgroundWorker(&worker);
}

static List *
list_databases(void)
{
	Relation catalog = table_open(DatabaseRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	List *databases = NIL;
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database row = (Form_pg_database) GETSTRUCT(tuple);

		if ((row->datallowconn || !row->datistemplate) && !database_is_invalid_form(row))
			databases = lappend_oid(databases, row->oid);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	return databases;
}

static void
withdraw(Oid database)
{
	SharedDatabase *entry;

	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	entry = shared_database(database);
	if (entry != NULL)
		entry->database = InvalidOid;
	LWLockRelease(shared_lock());
	(void) shared_terminate_processes(database);
	freshness_forget_database(database, NULL);
	usage_forget_database(database);
}

/* "requested" was read first, so whatever it has and "existing" lacks is gone. */
static void
forget_dropped(HTAB *known, List *requested, List *existing)
{
	HASH_SEQ_STATUS scan;
	KnownDatabase *entry;
	ListCell *cell;

	foreach(cell, list_difference_oid(requested, existing))
		withdraw(lfirst_oid(cell));
	hash_seq_init(&scan, known);
	while ((entry = hash_seq_search(&scan)) != NULL)
		if (!list_member_oid(existing, entry->database))
		{
			process_forget(&entry->scheduler);
			hash_search(known, &entry->database, HASH_REMOVE, NULL);
		}
}

static bool
try_lock_database(Oid database, LOCKTAG *tag)
{
	SET_LOCKTAG_OBJECT(*tag, InvalidOid, DatabaseRelationId, database, 0);
	return LockAcquire(tag, RowExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
}

/* It is while it is dropped, copied, renamed or moved. */
static bool
is_closed(Oid database)
{
	LOCKTAG tag;

	if (!try_lock_database(database, &tag))
		return true;
	LockRelease(&tag, RowExclusiveLock, false);
	return false;
}

/*
 * DROP DATABASE marks its database invalid, then drops its slots, and fails if
 * one is in use.  So a slot is dropped here only under a lock that keeps that out.
 */
static bool
drop_unserved_slots(List *existing)
{
	bool dropped_all = true;
	LOCKTAG tag;
	ListCell *cell;

	foreach(cell, list_difference_oid(orphan_slots_list_databases(), existing))
		dropped_all &= try_lock_database(lfirst_oid(cell), &tag) && orphan_slots_drop_unserved(lfirst_oid(cell));
	return dropped_all;
}

/* All false if the database has no entry. */
typedef struct SchedulerState
{
	bool is_active;
	bool is_on_trial;
} SchedulerState;

static SchedulerState
scheduler_state(Oid database)
{
	const SharedDatabase *entry;
	SchedulerState state = {0};

	LWLockAcquire(shared_lock(), LW_SHARED);
	entry = shared_database(database);
	if (entry != NULL)
		state = (SchedulerState){entry->scheduler_is_active, !entry->has_been_examined};
	LWLockRelease(shared_lock());
	return state;
}

static void
note_exit(KnownDatabase *known)
{
	Supervised *scheduler = &known->scheduler;

	if (scheduler->handle != NULL && process_has_stopped(scheduler->handle) &&
		process_note_exit(scheduler, scheduler_state(known->database).is_active))
		known->retry_at = scheduler->next_start;
}

static bool
has_scheduler(const KnownDatabase *known)
{
	/* One that an earlier launcher started has no handle here. */
	return known->scheduler.handle != NULL || shared_process_is_running(ROLE_SCHEDULER, known->database);
}

/* Could it use a turn?  If not, lowers "next" to when that may change. */
static bool
is_eligible(KnownDatabase *known, TimestampTz *next)
{
	TimestampTz now = GetCurrentTimestamp();

	if (has_scheduler(known))
		return true;
	if (is_closed(known->database))
	{
		/* The statement has ended its scheduler, which is no failure. */
		process_forget(&known->scheduler);
		known->retry_at = TimestampTzPlusMilliseconds(now, RECHECK_MS);
	}
	if (known->retry_at > now)
		*next = Min(*next, known->retry_at);
	return known->retry_at <= now;
}

/* Returns when to look again. */
static TimestampTz
start_scheduler(KnownDatabase *known)
{
	SharedDatabase *entry;

	if (has_scheduler(known))
		return DT_NOEND;
	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	entry = shared_database(known->database);
	if (entry != NULL)
		entry->scheduler_is_active = true;
	LWLockRelease(shared_lock());
	return entry != NULL ? process_supervise(&known->scheduler, ROLE_SCHEDULER, known->database) : DT_NOEND;
}

static KnownDatabase *
enter_known(HTAB *all_known, Oid database)
{
	bool found;
	KnownDatabase *known = hash_search(all_known, &database, HASH_ENTER, &found);

	if (!found)
		*known = (KnownDatabase){.database = database};
	return known;
}

/* Returns the databases that could use a turn, and requests a scheduler for one that never had any. */
static List *
survey_databases(HTAB *all_known, List *requested, List *existing, TimestampTz *next)
{
	KnownDatabase *untried = NULL;
	bool trial_under_way = false;
	List *eligible = NIL;
	ListCell *cell;

	foreach(cell, existing)
	{
		KnownDatabase *known = enter_known(all_known, lfirst_oid(cell));
		bool is_requested = list_member_oid(requested, known->database);

		note_exit(known);
		known->tried |= is_requested;
		if (!known->tried && untried == NULL)
			untried = known;
		if (is_requested && is_eligible(known, next))
		{
			eligible = lappend_oid(eligible, known->database);
			trial_under_way |= scheduler_state(known->database).is_on_trial;
		}
	}

	/* One at a time, so that databases with work do not queue behind all the others. */
	if (untried != NULL && !trial_under_way)
		untried->tried = shared_request_database(untried->database);
	return eligible;
}

static void
follow_server(void)
{
	static TimestampTz reloaded_at;

	budget_measure();

	/* A scheduler has said when it is next needed by the settings of the time. */
	if (reloaded_at != PgReloadTime)
		turns_make_all_due();
	reloaded_at = PgReloadTime;
	usage_save_now_and_then();
}

/* Returns when to call again. */
static TimestampTz
launch(HTAB *all_known)
{
	List *requested = shared_database_list();
	List *existing = list_databases();
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz next = TimestampTzPlusMilliseconds(now, requested != NIL ? MEASURE_INTERVAL_MS : MAX_SLEEP_MS);
	List *eligible;
	ListCell *cell;

	forget_dropped(all_known, requested, existing);
	if (!drop_unserved_slots(existing))
		next = TimestampTzPlusMilliseconds(now, RECHECK_MS);
	follow_server();
	eligible = survey_databases(all_known, requested, existing, &next);
	foreach(cell, turns_assign(eligible, &next))
	{
		TimestampTz again = start_scheduler(enter_known(all_known, lfirst_oid(cell)));

		next = Min(next, again);
	}
	return next;
}

static void
await_promotion(MemoryContext context)
{
	while (RecoveryInProgress())
	{
		MemoryContextSwitchTo(context);
		orphan_slots_drop_superseded();
		MemoryContextReset(context);
		process_sleep_until(TimestampTzPlusMilliseconds(GetCurrentTimestamp(), STANDBY_POLL_MS));
	}
}

void
dt_launcher_main(Datum argument)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(KnownDatabase)};
	HTAB *known = hash_create("known databases", 16, &control, HASH_ELEM | HASH_BLOBS);
	MemoryContext context = AllocSetContextCreate(TopMemoryContext, "launcher pass", ALLOCSET_DEFAULT_SIZES);

	process_begin(ROLE_LAUNCHER);
	await_promotion(context);
	for (;;)
	{
		TimestampTz next;

		MemoryContextSwitchTo(context);
		transaction_begin();
		next = launch(known);
		transaction_commit();
		MemoryContextReset(context);
		process_sleep_until(next);
	}
}
