/*
 * process_directory.c
 *	  The list of the extension's background processes, by which they are counted and woken.
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "util/process_directory.h"
#include "util/shared.h"

/* An expected process that has not registered after this long is taken to have failed to start. */
#define START_TIMEOUT_MS 2000

typedef enum ProcessState
{
	PROCESS_NONE,	  /* the entry is free */
	PROCESS_EXPECTED, /* the process is being started */
	PROCESS_RUNNING,
	PROCESS_EXITING /* it is done, but may still have its background worker slot */
} ProcessState;

typedef struct SharedProcess
{
	ProcessState state;
	ProcessRole role;
	Oid database;			 /* InvalidOid for the launcher */
	TimestampTz expected_at; /* only while it is expected */
	pid_t pid;				 /* only once it is running */
	Latch *latch;			 /* likewise */
} SharedProcess;

static SharedProcess *processes; /* guarded by shared_lock() */

/* For each background worker slot, there can be a process and an expected process that never started. */
static int
directory_length(void)
{
	return 2 * max_worker_processes;
}

void
process_directory_request_memory(void)
{
	RequestAddinShmemSpace(mul_size(directory_length(), sizeof(SharedProcess)));
}

void
process_directory_attach_memory(void)
{
	Size size = mul_size(directory_length(), sizeof(SharedProcess));
	bool found;

	processes = ShmemInitStruct("dynamic_tables processes", size, &found);
	if (!found)
		memset(processes, 0, size);
}

int
process_directory_count(Oid database, uint32 role_bits)
{
	int count = 0;

	Assert(LWLockHeldByMe(shared_lock()));
	for (const SharedProcess *process = processes; process < processes + directory_length(); process++)
		count += process->state != PROCESS_NONE && (ROLE_BIT(process->role) & role_bits) != 0 &&
				 (process->database == database || !OidIsValid(database));
	return count;
}

/*
 * An entry in this state with this role and database; for PROCESS_NONE, any free entry.  NULL
 * if there is none.
 */
static SharedProcess *
find_entry(ProcessState state, ProcessRole role, Oid database)
{
	Assert(LWLockHeldByMeInMode(shared_lock(), LW_EXCLUSIVE));
	for (SharedProcess *process = processes; process < processes + directory_length(); process++)
		if (process->state == state && (state == PROCESS_NONE || (process->role == role && process->database == database)))
			return process;
	return NULL;
}

bool
process_directory_expect(ProcessRole role, Oid database)
{
	if (process_directory_count(InvalidOid, ALL_ROLES) >= max_worker_processes)
		return false;
	*find_entry(PROCESS_NONE, role, database) = (SharedProcess){PROCESS_EXPECTED, role, database, GetCurrentTimestamp()};
	return true;
}

void
process_directory_unexpect(ProcessRole role, Oid database)
{
	SharedProcess *process = find_entry(PROCESS_EXPECTED, role, database);

	if (process != NULL)
		process->state = PROCESS_NONE;
}

void
process_directory_forget_ended(void)
{
	TimestampTz now = GetCurrentTimestamp();

	Assert(LWLockHeldByMeInMode(shared_lock(), LW_EXCLUSIVE));
	for (SharedProcess *process = processes; process < processes + directory_length(); process++)
		if ((process->state == PROCESS_EXITING && GetBackgroundWorkerTypeByPid(process->pid) == NULL) ||
			(process->state == PROCESS_EXPECTED && TimestampDifferenceExceeds(process->expected_at, now, START_TIMEOUT_MS)))
			process->state = PROCESS_NONE;
}

static void
unregister_process(int code, Datum arg)
{
	SharedProcess *process = (SharedProcess *) DatumGetPointer(arg);

	/* The process may be exiting from an error that left it holding the lock. */
	LWLockReleaseAll();
	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	Assert(process->state == PROCESS_RUNNING && process->pid == MyProcPid);
	process->state = PROCESS_EXITING;
	LWLockRelease(shared_lock());
}

void
process_directory_register(ProcessRole role, Oid database)
{
	SharedProcess *process;

	Assert(OidIsValid(database) == (role != ROLE_LAUNCHER));
	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	process_directory_forget_ended();
	process_directory_unexpect(role, database);
	process = find_entry(PROCESS_NONE, role, database);
	if (process == NULL)
		elog(ERROR, "more dynamic_tables processes than max_worker_processes");
	*process = (SharedProcess){PROCESS_RUNNING, role, database, .pid = MyProcPid, .latch = MyLatch};
	LWLockRelease(shared_lock());

	/*
	 * These callbacks run after those of before_shmem_exit(), and in reverse order of
	 * registration.  So the process counts as running until it has released any replication
	 * slot.
	 */
	on_shmem_exit(unregister_process, PointerGetDatum(process));
}

/* Does the database have a running process with this role?  With "wake", set the latch of each. */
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
	LWLockRelease(shared_lock());
	return found;
}

void
process_directory_wake_other_schedulers(Oid database)
{
	LWLockAcquire(shared_lock(), LW_SHARED);
	for (const SharedProcess *process = processes; process < processes + directory_length(); process++)
		if (process->state == PROCESS_RUNNING && process->role == ROLE_SCHEDULER && process->database != database)
			SetLatch(process->latch);
	LWLockRelease(shared_lock());
}

void
process_directory_wake(ProcessRole role)
{
	find_processes(role, role == ROLE_LAUNCHER ? InvalidOid : MyDatabaseId, true);
}

bool
process_directory_is_running(ProcessRole role, Oid database)
{
	return find_processes(role, database, false);
}

int
process_directory_terminate(Oid database)
{
	int count = 0;

	LWLockAcquire(shared_lock(), LW_SHARED);
	for (int i = 0; i < directory_length(); i++)
		if (processes[i].state == PROCESS_RUNNING && processes[i].database == database)
		{
			kill(processes[i].pid, SIGTERM);
			count++;
		}
	LWLockRelease(shared_lock());
	return count;
}
