/*
 * worker.c
 *	  A warehouse's worker: run one job after another.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lock.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/access.h"
#include "catalog/storage.h"
#include "runtime/attempt.h"
#include "runtime/process.h"
#include "scheduler/warehouse.h"

PGDLLEXPORT void dt_worker_main(Datum argument);

typedef struct RefreshJob
{
	const Job *job;
	ScheduledResult result;
	ErrorData *error;
	bool gave_way;
} RefreshJob;

static void
report_release(TimestampTz instant)
{
	ScheduledResult result = {.instant = instant};

	warehouse_report(JOB_RELEASED_ANCESTORS, &result);
}

static void
refresh(void *arg)
{
	RefreshJob *run = arg;

	if (!OidIsValid(storage_extension()))
		return;
	pgstat_report_activity(STATE_RUNNING, psprintf("refresh %s", access_qualified_name(run->job->object)));
	run->result = scheduled_refresh(run->job->object, run->job->due, report_release);
}

static void
record_abort(void *arg)
{
	RefreshJob *run = arg;

	process_limit_lock_waits();
	if (run->gave_way)
	{
		run->error->message = "gave way to a statement that was waiting for a lock";
		run->error->detail = NULL;
	}
	scheduled_record_abort(run->job->object, run->job->started, run->error, !run->gave_way);
}

static ScheduledResult
run_refresh(const Job *job)
{
	RefreshJob run = {.job = job, .result.outcome = SCHEDULED_POSTPONED};

	run.error = attempt_transaction(refresh, &run);
	if (run.error == NULL)
		return run.result;

	run.gave_way = error_is_interruption(run.error) && warehouse_asked_to_give_way();
	if (error_is_contention(run.error) || attempt_transaction(record_abort, &run) != NULL || run.gave_way)
		return (ScheduledResult){.outcome = SCHEDULED_POSTPONED};
	return (ScheduledResult){.outcome = SCHEDULED_FAILED};
}

static void
run_job(const Job *job)
{
	ScheduledResult result = {0};

	switch (job->kind)
	{
		case JOB_REFRESH:
			result = run_refresh(job);
			break;
	}

	/* The job's own, and any advisory locks that users' functions left. */
	LockReleaseAll(DEFAULT_LOCKMETHOD, true);
	LockReleaseAll(USER_LOCKMETHOD, true);

	warehouse_report(JOB_FINISHED, &result);
	pgstat_report_activity(STATE_IDLE, NULL);
	pgstat_report_stat(true);
}

void
dt_worker_main(Datum argument)
{
	MemoryContext context = AllocSetContextCreate(TopMemoryContext, "job", ALLOCSET_DEFAULT_SIZES);

	warehouse_join(process_begin(ROLE_WORKER));
	for (;;)
	{
		Job job;

		MemoryContextSwitchTo(context);
		MemoryContextReset(context);
		if (warehouse_take_job(&job))
			run_job(&job);
		process_sleep_until(DT_NOEND);
	}
}
