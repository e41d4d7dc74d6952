/*
 * restored_tasks.c
 *	  Resume the tasks that came with a restore or a copy, once that is over.
 *
 * A root task that was resumed in another database reads as suspended in this one, with the reason
 * TASK_RESTORED (see task_parse()).  Such a task is "waiting".  The scheduler resumes all waiting
 * tasks when it has seen no restore for dynamic_tables.restored_task_delay, which bridges the gaps
 * between the sessions of one restore.  If the setting is -1, they stay suspended.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "catalog/restore.h"
#include "catalog/scheduler_signal.h"
#include "scheduler/maintenance/restored_tasks.h"
#include "scheduler/transaction.h"
#include "scheduler/turns.h"
#include "task/task.h"
#include "util/settings.h"

#define RETRY_MS 100

/*
 * The least time between two searches for waiting tasks.  Reading all tasks after each edit of one
 * would take too long.
 */
#define SEARCH_PAUSE_MS 250

/* How often to see whether dynamic_tables.restored_task_delay is still -1. */
#define SUSPENDED_RECHECK_MS 60000

static struct
{
	uint64 seen_signals; /* the count of SCHEDULER_SIGNAL_TASKS at the last search */
	TimestampTz next_search;
} tasks;

static bool
is_waiting(const Task *task)
{
	return task != NULL && task->resumed_at == 0 && task->suspension != NULL &&
		   strcmp(task->suspension, TASK_RESTORED) == 0;
}

/* Resume every waiting task and set *arg to true, unless a restore is under way. */
static void
resume_waiting_tasks(void *arg)
{
	List *all = task_list(InvalidOid);
	ListCell *cell;

	/* Ask after the listing, so as to notice a restore that has only just created one of these tasks. */
	if (restore_is_under_way())
		return;
	foreach(cell, all)
	{
		Task *task = is_waiting(lfirst(cell)) ? task_lock(((Task *) lfirst(cell))->oid) : NULL;

		if (!is_waiting(task))
			continue;
		task->resumed_at = GetCurrentTimestamp();
		task->suspension = NULL;
		task_write(task);
	}
	*(bool *) arg = true;
}

/* Sets *arg to true if any task is waiting. */
static void
find_waiting_task(void *arg)
{
	ListCell *cell;

	foreach(cell, task_list(InvalidOid))
		*(bool *) arg |= is_waiting(lfirst(cell));
}

/*
 * If tasks have changed, search for waiting ones.  Then *since, the start of the delay, becomes 0
 * if there is none, and "now" if these are the first.  Returns false if a search is needed but has
 * to be put off.
 */
static bool
notice_waiting_tasks(TimestampTz now, TimestampTz *since)
{
	uint64 signals = scheduler_signal_count(SCHEDULER_SIGNAL_TASKS);
	bool any_waits = false;

	if (tasks.seen_signals == signals)
		return true;
	if (now < tasks.next_search)
		return false;
	tasks.next_search = TimestampTzPlusMilliseconds(now, SEARCH_PAUSE_MS);
	if (!scheduler_try_transaction(find_waiting_task, &any_waits))
		return false;
	tasks.seen_signals = signals;
	if (!any_waits || *since == 0)
		*since = any_waits ? now : 0;
	return true;
}

TimestampTz
restored_tasks_resume(void)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz *since = &turn_notes()->no_restore_since;
	bool is_done = false;

	if (!notice_waiting_tasks(now, since) && *since == 0)
		return tasks.next_search;
	if (*since == 0)
		return DT_NOEND;
	if (setting_restored_task_delay < 0)
		return TimestampTzPlusMilliseconds(now, SUSPENDED_RECHECK_MS);

	if (restore_is_under_way())
		*since = now;
	else if (TimestampDifferenceExceeds(*since, now, setting_restored_task_delay) &&
			 scheduler_try_transaction(resume_waiting_tasks, &is_done) && is_done)
		*since = 0;
	return Max(TimestampTzPlusMilliseconds(*since, setting_restored_task_delay), TimestampTzPlusMilliseconds(now, RETRY_MS));
}
