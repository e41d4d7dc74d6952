/*
 * shared.c
 *	  What the extension's processes share, and how they wake each other.
 *
 * One lightweight lock guards it all.  Nothing here is on a writer's path.
 */
#include "postgres.h"

#include <signal.h>

#include "catalog/pg_extension.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "storage/shmem.h"
#include "utils/inval.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"

#include "util/settings.h"
#include "util/shared.h"

#define STAMP_COUNT 16384
#define SCARCITY_MS 500

/* Of those that have something to maintain. */
#define MAX_DATABASES 1024

/* Waiters for capture ask again every 100 ms. */
#define CAPTURE_REQUEST_MS 250

/* A process that has not started by then is taken to have failed to. */
#define EXPECTATION_MS 2000

typedef enum ProcessState
{
	PROCESS_NONE,
	PROCESS_EXPECTED,
	PROCESS_RUNNING,
	PROCESS_EXITING
} ProcessState;

typedef struct SharedProcess
{
	ProcessState state;
	ProcessRole role;
	Oid database;
	TimestampTz expected_at;
	pid_t pid;
	Latch *latch;
} SharedProcess;

typedef struct SharedDatabases
{
	SharedServer server;
	int used; /* no later entry ever was */
	SharedDatabase entries[MAX_DATABASES];
} SharedDatabases;

typedef struct SharedCounters
{
	pg_atomic_uint64 tracking_version;
	pg_atomic_uint64 scarce_since;
	pg_atomic_uint64 reloaded_at;
	pg_atomic_uint64 latest_stamp;
	pg_atomic_uint64 stamps[STAMP_COUNT];
} SharedCounters;

static LWLock *lock;
static SharedCounters *counters;

static SharedDatabases *databases;
static SharedProcess *processes;

/* For the end of the transaction. */
static uint32 roles_to_wake;

/* Each worker slot can have a process, and a reservation that is yet to expire. */
static int
directory_length(void)
{
	return 2 * max_worker_processes;
}

void
shared_request_memory(void)
{
	RequestAddinShmemSpace(sizeof(SharedCounters) + sizeof(SharedDatabases));
	RequestAddinShmemSpace(mul_size(directory_length(), sizeof(SharedProcess)));
	RequestNamedLWLockTranche(EXTENSION_NAME, 1);
}

void
shared_attach_memory(void)
{
	Size processes_size = mul_size(directory_length(), sizeof(SharedProcess));
	bool found;

	lock = &GetNamedLWLockTranche(EXTENSION_NAME)->lock;
	counters = ShmemInitStruct("dynamic_tables counters", sizeof(SharedCounters), &found);
	databases = ShmemInitStruct("dynamic_tables databases", sizeof(SharedDatabases), &found);
	processes = ShmemInitStruct("dynamic_tables processes", processes_size, &found);
	if (found)
		return;

	pg_atomic_init_u64(&counters->tracking_version, 1);
	pg_atomic_init_u64(&counters->scarce_since, 0);
	pg_atomic_init_u64(&counters->reloaded_at, 0);
	pg_atomic_init_u64(&counters->latest_stamp, 0);
	for (int i = 0; i < STAMP_COUNT; i++)
		pg_atomic_init_u64(&counters->stamps[i], 0);
	memset(databases, 0, offsetof(SharedDatabases, entries));
	memset(processes, 0, processes_size);
}

LWLock *
shared_lock(void)
{
	settings_require_preload();
	return lock;
}

SharedServer *
shared_server(void)
{
	Assert(LWLockHeldByMe(lock));
	return &databases->server;
}

SharedDatabase *
shared_database(Oid database)
{
	Assert(LWLockHeldByMe(lock));
	for (int i = 0; i < databases->used; i++)
		if (databases->entries[i].database == database)
			return &databases->entries[i];
	return NULL;
}

SharedDatabase *
shared_next_database(const SharedDatabase *previous)
{
	Assert(LWLockHeldByMe(lock));
	for (int i = previous != NULL ? (int) (previous - databases->entries) + 1 : 0; i < databases->used; i++)
		if (OidIsValid(databases->entries[i].database))
			return &databases->entries[i];
	return NULL;
}

SharedDatabase *
shared_lock_own_database(void)
{
	SharedDatabase *entry;

	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	entry = shared_database(MyDatabaseId);
	if (entry == NULL)
		elog(FATAL, "dynamic_tables no longer serves this database");
	return entry;
}

bool
shared_capture_is_awaited(const SharedDatabase *entry)
{
	return !TimestampDifferenceExceeds(entry->capture_awaited_at, GetCurrentTimestamp(), CAPTURE_REQUEST_MS);
}

bool
shared_database_is_awaited(const SharedDatabase *entry)
{
	return entry->mailbox.state == REQUEST_SLOT_POSTED || shared_capture_is_awaited(entry);
}

List *
shared_database_list(void)
{
	List *list = NIL;

	LWLockAcquire(shared_lock(), LW_SHARED);
	for (const SharedDatabase *entry = NULL; (entry = shared_next_database(entry)) != NULL;)
		list = lappend_oid(list, entry->database);
	LWLockRelease(lock);
	return list;
}

/* NULL if there is no room.  A process may still sleep on a free entry's condition variable. */
static SharedDatabase *
enter_database(Oid database)
{
	SharedDatabase *entry = shared_database(database);

	if (entry != NULL)
		return entry;
	entry = shared_database(InvalidOid);
	if (entry == NULL && databases->used == MAX_DATABASES)
		return NULL;
	if (entry == NULL)
	{
		entry = &databases->entries[databases->used++];
		ConditionVariableInit(&entry->changed);
	}
	memset(entry, 0, offsetof(SharedDatabase, changed));
	entry->database = database;
	entry->turn_due = DT_NOEND;
	entry->needs_capture = true;
	return entry;
}

static bool
request_database(Oid database, bool for_capture)
{
	TimestampTz now = GetCurrentTimestamp();
	SharedDatabase *entry;
	bool has_turn;
	bool is_news;

	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	entry = enter_database(database);
	has_turn = entry != NULL && entry->has_turn;
	is_news = entry != NULL && !(for_capture && has_turn && entry->capture.phase == CAPTURE_RUNNING);
	if (is_news)
	{
		entry->requests++;
		entry->turn_due = Min(entry->turn_due, now);
		if (for_capture)
			entry->capture_awaited_at = now;
	}
	LWLockRelease(lock);

	if (is_news && !has_turn)
		shared_wake(ROLE_LAUNCHER);
	if (is_news && database == MyDatabaseId)
		shared_wake(ROLE_SCHEDULER);
	return entry != NULL;
}

bool
shared_request_database(Oid database)
{
	return request_database(database, false);
}

bool
shared_request_capture(void)
{
	return request_database(MyDatabaseId, true);
}

/* A heavyweight lock, because a prepared transaction keeps those, also across a restart. */
static bool
lock_database_use(LOCKMODE mode, bool dont_wait)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ExtensionRelationId, InvalidOid, 1);
	return LockAcquire(&tag, mode, false, dont_wait) != LOCKACQUIRE_NOT_AVAIL;
}

void
shared_keep_database_served(void)
{
	(void) lock_database_use(RowShareLock, false);
}

bool
shared_try_lock_unused_database(void)
{
	if (!lock_database_use(ExclusiveLock, true))
		return false;
	AcceptInvalidationMessages();
	return true;
}

int
shared_count_processes(Oid database, uint32 role_bits)
{
	int count = 0;

	Assert(LWLockHeldByMe(lock));
	for (const SharedProcess *process = processes; process < processes + directory_length(); process++)
		count += process->state != PROCESS_NONE && (ROLE_BIT(process->role) & role_bits) != 0 &&
				 (process->database == database || !OidIsValid(database));
	return count;
}

static SharedProcess *
find_entry(ProcessState state, ProcessRole role, Oid database)
{
	Assert(LWLockHeldByMeInMode(lock, LW_EXCLUSIVE));
	for (SharedProcess *process = processes; process < processes + directory_length(); process++)
		if (process->state == state && (state == PROCESS_NONE || (process->role == role && process->database == database)))
			return process;
	return NULL;
}

bool
shared_expect_process(ProcessRole role, Oid database)
{
	if (shared_count_processes(InvalidOid, ALL_ROLES) >= max_worker_processes)
		return false;
	*find_entry(PROCESS_NONE, role, database) = (SharedProcess){PROCESS_EXPECTED, role, database, GetCurrentTimestamp()};
	return true;
}

void
shared_unexpect_process(ProcessRole role, Oid database)
{
	SharedProcess *process = find_entry(PROCESS_EXPECTED, role, database);

	if (process != NULL)
		process->state = PROCESS_NONE;
}

void
shared_forget_ended_processes(void)
{
	TimestampTz now = GetCurrentTimestamp();

	Assert(LWLockHeldByMeInMode(lock, LW_EXCLUSIVE));
	for (SharedProcess *process = processes; process < processes + directory_length(); process++)
		if ((process->state == PROCESS_EXITING && GetBackgroundWorkerTypeByPid(process->pid) == NULL) ||
			(process->state == PROCESS_EXPECTED && TimestampDifferenceExceeds(process->expected_at, now, EXPECTATION_MS)))
			process->state = PROCESS_NONE;
}

static void
unregister_process(int code, Datum process)
{
	/* This may run before an interrupted transaction has been cleaned up. */
	LWLockReleaseAll();
	LWLockAcquire(lock, LW_EXCLUSIVE);
	((SharedProcess *) DatumGetPointer(process))->state = PROCESS_EXITING;
	LWLockRelease(lock);
}

void
shared_register_process(ProcessRole role, Oid database)
{
	SharedProcess *process;

	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	shared_forget_ended_processes();
	shared_unexpect_process(role, database);
	process = find_entry(PROCESS_NONE, role, database);
	if (process == NULL)
		elog(ERROR, "more dynamic_tables processes than max_worker_processes");
	*process = (SharedProcess){PROCESS_RUNNING, role, database, .pid = MyProcPid, .latch = MyLatch};
	LWLockRelease(lock);

	/* Callbacks run in reverse, so the process counts as running until its replication slot is free. */
	on_shmem_exit(unregister_process, PointerGetDatum(process));
}

static bool
find_processes(ProcessRole role, Oid database, bool wake)
{
	bool found = false;

	LWLockAcquire(shared_lock(), LW_SHARED);
	for (const SharedProcess *process = processes; process < processes + directory_length(); process++)
	{
		if (process->state != PROCESS_RUNNING || process->role != role || process->database != database)
			continue;
		found = true;
		if (wake)
			SetLatch(process->latch);
	}
	LWLockRelease(lock);
	return found;
}

void
shared_wake_other_schedulers(Oid database)
{
	LWLockAcquire(shared_lock(), LW_SHARED);
	for (const SharedProcess *process = processes; process < processes + directory_length(); process++)
		if (process->state == PROCESS_RUNNING && process->role == ROLE_SCHEDULER && process->database != database)
			SetLatch(process->latch);
	LWLockRelease(lock);
}

void
shared_wake(ProcessRole role)
{
	find_processes(role, role == ROLE_LAUNCHER ? InvalidOid : MyDatabaseId, true);
}

bool
shared_process_is_running(ProcessRole role, Oid database)
{
	return find_processes(role, database, false);
}

void
shared_note_scarcity(void)
{
	pg_atomic_write_u64(&counters->scarce_since, GetCurrentTimestamp());
}

bool
shared_workers_are_scarce(void)
{
	return !TimestampDifferenceExceeds((TimestampTz) pg_atomic_read_u64(&counters->scarce_since),
									   GetCurrentTimestamp(), SCARCITY_MS);
}

int
shared_terminate_processes(Oid database)
{
	int count = 0;

	LWLockAcquire(shared_lock(), LW_SHARED);
	for (int i = 0; i < directory_length(); i++)
		if (processes[i].state == PROCESS_RUNNING && processes[i].database == database)
		{
			kill(processes[i].pid, SIGTERM);
			count++;
		}
	LWLockRelease(lock);
	return count;
}

/* Unlike a transaction callback, this runs after invalidations have been sent. */
static void
after_transaction(ResourceReleasePhase phase, bool is_commit, bool is_top_level, void *arg)
{
	if (roles_to_wake == 0 || phase != RESOURCE_RELEASE_AFTER_LOCKS || !is_top_level)
		return;
	if ((roles_to_wake & ROLE_BIT(ROLE_SCHEDULER)) != 0)
		(void) shared_request_database(MyDatabaseId);
	if ((roles_to_wake & ROLE_BIT(ROLE_LAUNCHER)) != 0)
		shared_wake(ROLE_LAUNCHER);
	roles_to_wake = 0;
}

void
shared_wake_after_transaction(ProcessRole role)
{
	static bool registered;

	Assert(role == ROLE_LAUNCHER || role == ROLE_SCHEDULER);
	settings_require_preload();
	if (!registered)
		RegisterResourceReleaseCallback(after_transaction, NULL);
	registered = true;
	roles_to_wake |= ROLE_BIT(role);

	/* COMMIT PREPARED runs none of our code, so the scheduler has to be there already. */
	if (role == ROLE_SCHEDULER)
		shared_keep_database_served();
}

void
shared_note_reload(TimestampTz time)
{
	pg_atomic_write_u64(&counters->reloaded_at, (uint64) time);
}

TimestampTz
shared_reload_time(void)
{
	return (TimestampTz) pg_atomic_read_u64(&counters->reloaded_at);
}

uint64
shared_tracking_version(void)
{
	pg_memory_barrier();
	return pg_atomic_read_u64(&counters->tracking_version);
}

void
shared_advance_tracking_version(void)
{
	settings_require_preload();
	pg_atomic_fetch_add_u64(&counters->tracking_version, 1);
}

static pg_atomic_uint64 *
stamp_of(Oid relid)
{
	return &counters->stamps[(relid + murmurhash32(MyDatabaseId)) % STAMP_COUNT];
}

void
shared_stamp_change(Oid relid)
{
	/* The lock keeps another database's capture from lowering a shared stamp. */
	LWLockAcquire(lock, LW_EXCLUSIVE);
	pg_atomic_write_u64(stamp_of(relid), pg_atomic_add_fetch_u64(&counters->latest_stamp, 1));
	LWLockRelease(lock);
}

uint64
shared_change_stamp(Oid relid)
{
	return pg_atomic_read_u64(stamp_of(relid));
}

uint64
shared_latest_stamp(void)
{
	uint64 latest;

	/* Under the lock, every stamp up to it has been written. */
	LWLockAcquire(lock, LW_SHARED);
	latest = pg_atomic_read_u64(&counters->latest_stamp);
	LWLockRelease(lock);
	return latest;
}
