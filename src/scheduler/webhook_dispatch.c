/*
 * webhook_dispatch.c
 *	  Hand due webhooks to workers, so that no endpoint can hold up the scheduler.
 *
 * Webhooks wait in a private table (notify/webhook.c).  A job delivers those of one notification
 * integration.  An integration has one job at a time, so a slow endpoint takes up only one worker.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/scheduler_signal.h"
#include "catalog/private_table.h"
#include "notify/webhook.h"
#include "scheduler/webhook_dispatch.h"
#include "scheduler/pool/pool_manager.h"
#include "scheduler/transaction.h"

#define FAILURE_PAUSE_MS 1000

static List *in_delivery;		 /* OIDs of the integrations that have a job, in TopMemoryContext */
static uint64 seen_signals;		 /* the count of SCHEDULER_SIGNAL_WEBHOOKS at the last scan */
static TimestampTz next_scan;	 /* when to read the private table again, if no signal comes first */
static TimestampTz paused_until; /* no scan before this time, after a failure */

static int
compare_due(const ListCell *a, const ListCell *b)
{
	return timestamptz_cmp_internal(((const Job *) lfirst(a))->due, ((const Job *) lfirst(b))->due);
}

/* Set *arg to a Job for each integration that has webhooks and no job, the earliest due first. */
static void
list_jobs(void *arg)
{
	List **jobs = arg;
	ListCell *cell;

	foreach(cell, list_difference_oid(private_table_keys(PRIVATE_WEBHOOKS), in_delivery))
	{
		Job *job = palloc(sizeof(Job));

		*job = (Job){JOB_WEBHOOKS, lfirst_oid(cell), webhook_next_due(lfirst_oid(cell)), GetCurrentTimestamp()};
		*jobs = lappend(*jobs, job);
	}
	list_sort(*jobs, compare_due);
}

TimestampTz
webhook_dispatch_due(void)
{
	TimestampTz now = GetCurrentTimestamp();
	List *jobs = NIL;
	ListCell *cell;

	if (seen_signals != scheduler_signal_count(SCHEDULER_SIGNAL_WEBHOOKS))
		next_scan = now;
	if (now < Max(next_scan, paused_until))
		return Max(next_scan, paused_until);
	seen_signals = scheduler_signal_count(SCHEDULER_SIGNAL_WEBHOOKS);
	if (!scheduler_try_transaction(list_jobs, &jobs))
		return paused_until = TimestampTzPlusMilliseconds(now, FAILURE_PAUSE_MS);

	next_scan = DT_NOEND;
	foreach(cell, jobs)
	{
		Job *job = lfirst(cell);

		if (job->due <= job->started && pool_manager_submit(pool_manager_find(INTERNAL_WAREHOUSE), job))
		{
			MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

			in_delivery = lappend_oid(in_delivery, job->object);
			MemoryContextSwitchTo(caller);
		}
		else
			next_scan = Min(next_scan, job->due);
	}

	/* If a job was due but had to queue, the pool manager says when to try again, or a worker's report does. */
	return next_scan > GetCurrentTimestamp() ? next_scan : DT_NOEND;
}

void
webhook_dispatch_handle_event(const JobEvent *event)
{
	Assert(event->job.kind == JOB_WEBHOOKS && list_member_oid(in_delivery, event->job.object));
	in_delivery = list_delete_oid(in_delivery, event->job.object);
	next_scan = 0;
	if (event->kind == JOB_LOST || event->result.outcome != SCHEDULED_DONE)
		paused_until = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), FAILURE_PAUSE_MS);
}

bool
webhook_dispatch_is_idle(void)
{
	return seen_signals == scheduler_signal_count(SCHEDULER_SIGNAL_WEBHOOKS) && next_scan == DT_NOEND;
}

void
webhook_dispatch_clear(void)
{
	list_free(in_delivery);
	in_delivery = NIL;
}
