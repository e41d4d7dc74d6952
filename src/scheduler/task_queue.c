/*
 * task_queue.c
 *	  Runs of tasks that wait for a worker, or have one.
 *
 * Nothing is lost with this queue: it is filled again from the stored runs.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "utils/hsearch.h"
#include "utils/timestamp.h"

#include "catalog/scheduler_signal.h"
#include "scheduler/pool/pool_manager.h"
#include "scheduler/transaction.h"
#include "scheduler/task_queue.h"
#include "task/outcome.h"

/* A run's deadline, when it competes with refreshes, is this long after it is ready. */
#define PATIENCE_MS 1000

/* So long is a worker reused, and so long may it miss an ALTER ROLE ... SET. */
#define SESSION_LIFETIME USECS_PER_MINUTE

typedef enum Phase
{
	PHASE_QUEUED,
	PHASE_IN_WORKER,
	PHASE_OVER
} Phase;

typedef struct QueuedRun
{
	int64 id;
	dlist_node node;
	Phase phase;
	Oid root;
	Job job;
	TimestampTz deadline;
	int64 timeout;
	TimestampTz time_is_up;
	bool is_cut_short;
	RunEnding ending;
} QueuedRun;

static HTAB *by_id;
static dlist_head in_order = DLIST_STATIC_INIT(in_order);

/* The last run that was offered in this round. */
static dlist_node *cursor = &in_order.head;

static QueuedRun *
search(int64 id, HASHACTION action)
{
	HASHCTL control = {.keysize = sizeof(int64), .entrysize = sizeof(QueuedRun)};

	if (by_id == NULL)
		by_id = hash_create("queued task runs", 64, &control, HASH_ELEM | HASH_BLOBS);
	return hash_search(by_id, &id, action, NULL);
}

static void
forget(QueuedRun *run)
{
	dlist_delete(&run->node);
	(void) search(run->id, HASH_REMOVE);
}

void
task_queue_add(const ReadyRun *ready)
{
	const TaskRun *stored = ready->run;
	QueuedRun *run = search(stored->id, HASH_ENTER);

	*run = (QueuedRun){.id = stored->id, .root = stored->root, .timeout = ready->timeout, .time_is_up = ready->graph_end};
	run->job = (Job){JOB_TASK, stored->task, stored->scheduled_time, .run = stored->id, .user = stored->owner};
	strlcpy(run->job.warehouse, ready->warehouse, sizeof(run->job.warehouse));
	run->deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), PATIENCE_MS);
	dlist_push_tail(&in_order, &run->node);
}

bool
task_queue_has(int64 run)
{
	return search(run, HASH_FIND) != NULL;
}

static void
cut_short(QueuedRun *run, RunEnding ending)
{
	if (run->is_cut_short)
		return;
	run->is_cut_short = true;
	run->ending = ending;
	if (run->phase == PHASE_IN_WORKER)
		pool_manager_cancel_run(run->id);
	else
		run->phase = PHASE_OVER;
}

void
task_queue_cancel(int64 run)
{
	cut_short(search(run, HASH_FIND), ENDED_BY_CANCEL);
}

static void
submit(QueuedRun *run, TimestampTz now)
{
	run->job.started = now;
	run->job.session_version = scheduler_signal_count(SCHEDULER_SIGNAL_ROLES) + now / SESSION_LIFETIME;
	if (now >= run->time_is_up || !pool_manager_submit(pool_manager_find(run->job.warehouse), &run->job))
		return;
	run->phase = PHASE_IN_WORKER;
	run->time_is_up = Min(run->time_is_up, now + run->timeout);
}

void
task_queue_submit_until(TimestampTz deadline)
{
	TimestampTz now = GetCurrentTimestamp();

	for (; cursor->next != &in_order.head; cursor = cursor->next)
	{
		QueuedRun *run = dlist_container(QueuedRun, node, cursor->next);

		if (run->deadline > deadline)
			return;
		if (run->phase == PHASE_QUEUED)
			submit(run, now);
	}
	if (deadline == DT_NOEND)
		cursor = &in_order.head;
}

void
task_queue_handle_event(const JobEvent *event)
{
	QueuedRun *run = search(event->job.run, HASH_FIND);

	run->phase = PHASE_OVER;
	if (event->kind == JOB_LOST)
		cut_short(run, ENDED_BY_EXIT);
	else if (event->never_connected)
		cut_short(run, ENDED_BY_NO_SESSION);
}

/* Its worker may have finished it in spite of all. */
static void
record_ending(void *arg)
{
	const QueuedRun *run = arg;
	TaskRun *stored = task_run_read(run->job.object, run->id);

	if (stored != NULL && run_is_active(stored->state))
		outcome_cut_short(stored, run->ending);
}

void
task_queue_tend(void (*ended)(Oid root))
{
	TimestampTz now = GetCurrentTimestamp();
	dlist_mutable_iter iterator;

	dlist_foreach_modify(iterator, &in_order)
	{
		QueuedRun *run = dlist_container(QueuedRun, node, iterator.cur);

		if (run->phase != PHASE_OVER && now >= run->time_is_up)
			cut_short(run, ENDED_BY_TIMEOUT);
		if (run->phase == PHASE_OVER && (!run->is_cut_short || scheduler_try_transaction(record_ending, run)))
		{
			ended(run->root);
			forget(run);
		}
	}
}

TimestampTz
task_queue_next_timeout(void)
{
	TimestampTz next = DT_NOEND;
	dlist_iter iterator;

	dlist_foreach(iterator, &in_order)
	{
		const QueuedRun *run = dlist_container(QueuedRun, node, iterator.cur);

		if (!run->is_cut_short)
			next = Min(next, run->time_is_up);
	}
	return next;
}

bool
task_queue_is_settled(void)
{
	dlist_iter iterator;

	dlist_foreach(iterator, &in_order)
		if (dlist_container(QueuedRun, node, iterator.cur)->phase == PHASE_OVER)
			return false;
	return true;
}

void
task_queue_clear(void)
{
	while (!dlist_is_empty(&in_order))
		forget(dlist_head_element(QueuedRun, node, &in_order));
}
