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

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "runtime/process.h"
#include "scheduler/blocking.h"
#include "scheduler/warehouse.h"

#define IDLE_EXIT_MS 60000
#define BLOCKING_CHECK_MS 200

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
	bool give_way;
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
	bool busy;
	TimestampTz since; /* it became idle, or was last checked for blocking */
} Worker;

static Desks *shared;
static uint64 my_ticket;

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
hire(Warehouse *warehouse)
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

	handle = process_start(ROLE_WORKER, MyDatabaseId, desk->ticket);
	if (handle == NULL)
	{
		free_desk(desk);

		/* A warehouse that has some workers makes do with them. */
		if (warehouse->workers == NIL)
			process_report_no_room(ROLE_WORKER);
		return NULL;
	}

	caller = MemoryContextSwitchTo(TopMemoryContext);
	worker = palloc(sizeof(Worker));
	*worker = (Worker){.handle = handle, .desk = desk};
	warehouse->workers = lappend(warehouse->workers, worker);
	MemoryContextSwitchTo(caller);
	return worker;
}

/* The first that is idle, so that its plans are warm and the last can retire. */
static Worker *
find_worker(Warehouse *warehouse)
{
	ListCell *cell;

	foreach(cell, warehouse->workers)
		if (!((Worker *) lfirst(cell))->busy && foreach_current_index(cell) < warehouse->max_workers)
			return lfirst(cell);
	return list_length(warehouse->workers) < warehouse->max_workers ? hire(warehouse) : NULL;
}

bool
warehouse_submit(Warehouse *warehouse, const Job *job)
{
	Worker *worker = find_worker(warehouse);

	if (worker == NULL)
		return false;
	worker->busy = true;
	worker->since = job->started;

	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	worker->desk->job = *job;
	worker->desk->state = DESK_ASSIGNED;
	worker->desk->give_way = false;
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
	*event = (JobEvent){desk->released_ancestors ? JOB_RELEASED_ANCESTORS : JOB_FINISHED, desk->job, desk->result};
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
			return true;
		if (!stopped)
			continue;

		/* The event says whether it had begun the job. */
		dismiss(worker);
		warehouse->workers = foreach_delete_current(warehouse->workers, cell);
		if (busy)
			return true;
	}
	return false;
}

static void
check_blocking(Worker *worker)
{
	Desk *desk = worker->desk;
	pid_t pid;

	if (GetBackgroundWorkerPid(worker->handle, &pid) != BGWH_STARTED || !blocks_ddl(pid))
		return;
	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	if (desk->state == DESK_WORKING)
	{
		desk->give_way = true;
		kill(pid, SIGINT);
	}
	LWLockRelease(shared_lock());
}

TimestampTz
warehouse_tend(Warehouse *warehouse, bool expects_work)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz next = DT_NOEND;
	bool scarce = shared_workers_are_scarce();
	ListCell *cell;

	foreach(cell, warehouse->workers)
	{
		Worker *worker = lfirst(cell);

		if (worker->busy)
		{
			if (TimestampDifferenceExceeds(worker->since, now, BLOCKING_CHECK_MS))
			{
				check_blocking(worker);
				worker->since = now;
			}
			next = Min(next, TimestampTzPlusMilliseconds(worker->since, BLOCKING_CHECK_MS));
		}
		else if (scarce || !expects_work || TimestampDifferenceExceeds(worker->since, now, IDLE_EXIT_MS))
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
	return assigned;
}

void
warehouse_report(JobEventKind kind, const ScheduledResult *result)
{
	Desk *desk = lock_my_desk();

	desk->result = *result;
	if (kind == JOB_FINISHED)
		desk->state = DESK_FINISHED;
	else
		desk->released_ancestors = true;
	LWLockRelease(shared_lock());
	shared_wake(ROLE_SCHEDULER);
}

bool
warehouse_asked_to_give_way(void)
{
	bool asked = lock_my_desk()->give_way;

	LWLockRelease(shared_lock());
	return asked;
}
