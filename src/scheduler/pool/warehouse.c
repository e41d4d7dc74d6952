/*
 * warehouse.c
 *	  A pool of long-lived workers, and the jobs that pass through it.
 *
 * Each worker has a desk in shared memory, under shared_lock().  The scheduler
 * hands it out with a ticket that is never used again, so a worker that has
 * outlived its scheduler cannot mistake another's desk for its own.
 */
#include "postgres.h"

#include <signal.h>
#include <sys/resource.h>

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "util/process.h"
#include "util/settings.h"
#include "scheduler/pool/blocking.h"
#include "scheduler/pool/warehouse.h"

/* A worker that has refreshed holds plans that are worth keeping. */
#define REFRESHER_IDLE_EXIT_MS 60000
#define IDLE_EXIT_MS 5000

#define BLOCKING_CHECK_MS 200

/* A task can catch a cancel and go on. */
#define CANCEL_GRACE_MS 2000

typedef enum DeskState
{
	DESK_IDLE,
	DESK_ASSIGNED,
	DESK_WORKING,
	DESK_FINISHED
} DeskState;

typedef struct Desk
{
	uint64 ticket; /* 0 if the desk is free */
	Latch *latch;  /* NULL until the worker has started */
	DeskState state;
	Job job;
	ScheduledResult result;
	bool released_ancestors; /* and the scheduler has yet to hear */
	bool interrupted;
	Oid refreshing;
	int64 cpu;
} Desk;

typedef struct Desks
{
	uint64 last_ticket;
	Desk desks[FLEXIBLE_ARRAY_MEMBER]; /* max_worker_processes */
} Desks;

/* The scheduler's own record of a worker. */
typedef struct Worker
{
	BackgroundWorkerHandle *handle;
	Desk *desk;
	Job job; /* its latest */
	bool busy;
	TimestampTz terminate_at;
	TimestampTz since; /* it became idle, or was last checked for blocking */
} Worker;

static Desks *shared;
static uint64 my_ticket;
static int64 cpu_before_job;

static Size
desks_size(void)
{
	return add_size(offsetof(Desks, desks), mul_size(max_worker_processes, sizeof(Desk)));
}

void
warehouse_request_memory(void)
{
	RequestAddinShmemSpace(desks_size());
}

void
warehouse_attach_memory(void)
{
	bool found;

	shared = ShmemInitStruct("dynamic_tables desks", desks_size(), &found);
	if (!found)
		memset(shared, 0, desks_size());
}

static Desk *
find_desk(uint64 ticket)
{
	Assert(LWLockHeldByMe(shared_lock()));
	for (int i = 0; i < max_worker_processes; i++)
		if (shared->desks[i].ticket == ticket)
			return &shared->desks[i];
	return NULL;
}

/* A worker that finds its desk gone exits. */
static void
free_desk(Desk *desk)
{
	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	if (desk->latch != NULL)
		SetLatch(desk->latch);
	memset(desk, 0, sizeof(*desk));
	LWLockRelease(shared_lock());
}

static void
dismiss(Worker *worker)
{
	free_desk(worker->desk);
	pfree(worker->handle);
	pfree(worker);
}

static Worker *
hire(Warehouse *warehouse, Oid user)
{
	BackgroundWorkerHandle *handle;
	MemoryContext caller;
	Worker *worker;
	Desk *desk;

	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	desk = find_desk(0);
	if (desk != NULL)
		desk->ticket = ++shared->last_ticket;
	LWLockRelease(shared_lock());
	if (desk == NULL)
		return NULL;

	handle = process_start(OidIsValid(user) ? ROLE_TASK_WORKER : ROLE_WORKER, MyDatabaseId, user, desk->ticket);
	if (handle == NULL)
	{
		free_desk(desk);
		return NULL;
	}

	caller = MemoryContextSwitchTo(TopMemoryContext);
	worker = palloc(sizeof(Worker));
	*worker = (Worker){.handle = handle, .desk = desk};
	warehouse->workers = lappend(warehouse->workers, worker);
	MemoryContextSwitchTo(caller);
	return worker;
}

int
warehouse_size(const Warehouse *warehouse)
{
	return warehouse->declared_size != 0 ? warehouse->declared_size : setting_max_workers;
}

WarehouseLoad
warehouse_load(const Warehouse *warehouse)
{
	WarehouseLoad load = {.workers = list_length(warehouse->workers), .queued = warehouse->queued};
	ListCell *cell;

	foreach(cell, warehouse->workers)
		load.busy += ((Worker *) lfirst(cell))->busy;
	return load;
}

bool
warehouse_has_room(const Warehouse *warehouse)
{
	WarehouseLoad load = warehouse_load(warehouse);

	return load.busy < warehouse_size(warehouse) &&
		   (load.busy < load.workers || GetCurrentTimestamp() >= warehouse->hiring.next_start);
}

/* The first that is idle and fits, so that its plans are warm and the last can retire. */
static Worker *
find_worker(Warehouse *warehouse, const Job *job)
{
	Worker *misfit = NULL;
	ListCell *cell;

	foreach(cell, warehouse->workers)
	{
		Worker *worker = lfirst(cell);

		if (worker->busy)
			continue;
		if (worker->job.user == job->user && worker->job.session_version == job->session_version &&
			worker->terminate_at == DT_NOEND)
			return worker;
		if (misfit == NULL || OidIsValid(worker->job.user))
			misfit = worker;
	}
	if (misfit != NULL && list_length(warehouse->workers) >= warehouse_size(warehouse))
	{
		warehouse->workers = list_delete_ptr(warehouse->workers, misfit);
		dismiss(misfit);
	}
	return hire(warehouse, job->user);
}

bool
warehouse_submit(Warehouse *warehouse, const Job *job)
{
	Worker *worker = find_worker(warehouse, job);

	if (worker == NULL)
		return false;
	worker->job = *job;
	worker->busy = true;
	worker->terminate_at = DT_NOEND;
	worker->since = job->started;

	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	worker->desk->job = *job;
	worker->desk->state = DESK_ASSIGNED;
	worker->desk->interrupted = false;
	worker->desk->refreshing = InvalidOid;
	worker->desk->cpu = 0;
	if (worker->desk->latch != NULL)
		SetLatch(worker->desk->latch);
	LWLockRelease(shared_lock());
	return true;
}

static bool
read_desk(Worker *worker, JobEvent *event)
{
	Desk *desk = worker->desk;
	bool has_news;

	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	has_news = desk->state == DESK_FINISHED || desk->released_ancestors;
	*event = (JobEvent){desk->released_ancestors ? JOB_RELEASED_ANCESTORS : JOB_FINISHED, desk->job, desk->result,
						desk->cpu, desk->latch == NULL};
	if (desk->state == DESK_FINISHED)
	{
		event->kind = JOB_FINISHED;
		desk->state = DESK_IDLE;
		worker->busy = false;
		worker->since = GetCurrentTimestamp();
	}
	else if (desk->state == DESK_ASSIGNED)
		event->result = (ScheduledResult){.outcome = SCHEDULED_POSTPONED};
	else if (!has_news)
		event->kind = JOB_LOST;
	desk->released_ancestors = false;
	LWLockRelease(shared_lock());
	return has_news;
}

bool
warehouse_next_event(Warehouse *warehouse, JobEvent *event)
{
	ListCell *cell;

	foreach(cell, warehouse->workers)
	{
		Worker *worker = lfirst(cell);
		bool stopped = process_has_stopped(worker->handle);
		bool busy = worker->busy;

		if (busy && read_desk(worker, event))
		{
			warehouse->hiring.quick_exits = 0;
			return true;
		}
		if (!stopped)
			continue;

		/* A task's worker may have been refused for its role, which fails only that task. */
		if (busy && event->never_connected && worker->job.kind != JOB_TASK)
			process_back_off(&warehouse->hiring, GetCurrentTimestamp());

		/* The event says whether it had begun the job. */
		dismiss(worker);
		warehouse->workers = foreach_delete_current(warehouse->workers, cell);
		if (busy)
			return true;
	}
	return false;
}

static void
interrupt(Worker *worker)
{
	pid_t pid;
	bool is_running = GetBackgroundWorkerPid(worker->handle, &pid) == BGWH_STARTED;

	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	worker->desk->interrupted = true;
	if (is_running && worker->desk->state == DESK_WORKING)
		kill(pid, SIGINT);
	LWLockRelease(shared_lock());
}

void
warehouse_interrupt(Warehouse *warehouse, int64 run)
{
	ListCell *cell;

	foreach(cell, warehouse->workers)
	{
		Worker *worker = lfirst(cell);

		if (!worker->busy || worker->job.run != run)
			continue;
		interrupt(worker);
		worker->terminate_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CANCEL_GRACE_MS);
	}
}

Oid
warehouse_refreshing(const Warehouse *warehouse, Oid target)
{
	Oid relid = InvalidOid;
	ListCell *cell;

	LWLockAcquire(shared_lock(), LW_SHARED);
	foreach(cell, warehouse->workers)
	{
		const Worker *worker = lfirst(cell);

		if (worker->busy && worker->job.kind == JOB_REFRESH && worker->job.object == target)
			relid = worker->desk->refreshing;
	}
	LWLockRelease(shared_lock());
	return relid;
}

/* Returns when to call again. */
static TimestampTz
watch_job(Worker *worker, TimestampTz now)
{
	pid_t pid;

	if (now >= worker->terminate_at)
	{
		TerminateBackgroundWorker(worker->handle);
		return DT_NOEND;
	}
	if (worker->job.kind != JOB_REFRESH)
		return worker->terminate_at;
	if (TimestampDifferenceExceeds(worker->since, now, BLOCKING_CHECK_MS))
	{
		if (GetBackgroundWorkerPid(worker->handle, &pid) == BGWH_STARTED && blocks_ddl(pid))
			interrupt(worker);
		worker->since = now;
	}
	return TimestampTzPlusMilliseconds(worker->since, BLOCKING_CHECK_MS);
}

TimestampTz
warehouse_tend(Warehouse *warehouse, bool expects_work)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz next = warehouse->hiring.next_start > now ? warehouse->hiring.next_start : DT_NOEND;
	bool keeps_idle = expects_work && !shared_workers_are_scarce();
	ListCell *cell;

	foreach(cell, warehouse->workers)
	{
		Worker *worker = lfirst(cell);
		int patience = worker->job.kind == JOB_REFRESH ? REFRESHER_IDLE_EXIT_MS : IDLE_EXIT_MS;

		if (worker->busy)
		{
			TimestampTz watch_at = watch_job(worker, now);

			next = Min(next, watch_at);
		}
		else if (!keeps_idle || list_length(warehouse->workers) > warehouse_size(warehouse) ||
				 TimestampDifferenceExceeds(worker->since, now, patience))
		{
			dismiss(worker);
			warehouse->workers = foreach_delete_current(warehouse->workers, cell);
		}
	}
	return next;
}

void
warehouse_close(Warehouse *warehouse)
{
	ListCell *cell;

	foreach(cell, warehouse->workers)
	{
		Worker *worker = lfirst(cell);

		if (worker->busy)
			TerminateBackgroundWorker(worker->handle);
		dismiss(worker);
	}
	list_free(warehouse->workers);
	warehouse->workers = NIL;
}

/* Returns with the lock held. */
static Desk *
lock_my_desk(void)
{
	Desk *desk;

	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	desk = find_desk(my_ticket);
	if (desk == NULL)
	{
		LWLockRelease(shared_lock());
		proc_exit(0);
	}
	return desk;
}

void
warehouse_join(uint64 ticket)
{
	my_ticket = ticket;
	lock_my_desk()->latch = MyLatch;
	LWLockRelease(shared_lock());
}

static int64
cpu_used(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * USECS_PER_SEC + usage.ru_utime.tv_usec + usage.ru_stime.tv_usec;
}

bool
warehouse_take_job(Job *job)
{
	Desk *desk = lock_my_desk();
	bool assigned = desk->state == DESK_ASSIGNED;

	if (assigned)
	{
		*job = desk->job;
		desk->state = DESK_WORKING;

		/* Any such request was for the last job. */
		QueryCancelPending = false;
	}
	LWLockRelease(shared_lock());
	cpu_before_job = cpu_used();
	return assigned;
}

void
warehouse_report(JobEventKind kind, const ScheduledResult *result)
{
	int64 cpu = cpu_used() - cpu_before_job;
	Desk *desk = lock_my_desk();

	desk->result = *result;
	desk->cpu = cpu;
	if (kind == JOB_FINISHED)
		desk->state = DESK_FINISHED;
	else
		desk->released_ancestors = true;
	LWLockRelease(shared_lock());
	shared_wake(ROLE_SCHEDULER);
}

void
warehouse_report_table(Oid relid)
{
	lock_my_desk()->refreshing = relid;
	LWLockRelease(shared_lock());
}

bool
warehouse_was_interrupted(void)
{
	bool asked = lock_my_desk()->interrupted;

	LWLockRelease(shared_lock());
	return asked;
}
