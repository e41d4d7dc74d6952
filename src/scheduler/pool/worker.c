/*
 * worker.c
 *	  A warehouse's worker: run one job after another.
 */
#include "postgres.h"

#include "commands/discard.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "capture/status.h"
#include "catalog/access.h"
#include "catalog/private_table.h"
#include "catalog/warehouses.h"
#include "notify/webhook.h"
#include "scheduler/pool/worker_slot.h"
#include "util/attempt.h"
#include "util/process.h"
#include "scheduler/crash_backoff.h"
#include "task/execute.h"
#include "task/task.h"

PGDLLEXPORT void dt_worker_main(Datum argument);
PGDLLEXPORT void dt_task_worker_main(Datum argument);

typedef struct RefreshJob
{
	const Job *job;
	ScheduledResult result;
	ErrorData *error;
	bool gave_way;
	List *settings; /* the warehouse's */
} RefreshJob;

static const Job *refresh_job;

static void
report_release(TimestampTz instant)
{
	ScheduledResult result = {.instant = instant};

	worker_slot_report(JOB_RELEASED_ANCESTORS, &result);
}

/* For pg_stat_activity, which shows the name to all databases, whatever their encodings. */
static void
name_worker(const char *verb, const char *object)
{
	char *name = psprintf("dynamic_tables %s %s", verb, object);

	for (char *c = name; *c != '\0'; c++)
		if (IS_HIGHBIT_SET(*c) || *c < ' ')
			*c = '?';
	pgstat_report_appname(name);
}

static void
report_table(Oid relid)
{
	worker_slot_report_table(relid);
	if (OidIsValid(relid))
		name_worker("refresh", access_qualified_name(relid));
	crash_backoff_note_table(OidIsValid(relid) ? relid : refresh_job->object, refresh_job->started);
}

static void
refresh(void *arg)
{
	static const ScheduledObserver observer = {report_release, report_table};
	RefreshJob *run = arg;
	Oid owner = access_owner(run->job->object);

	if (!OidIsValid(installed_extension()) || !OidIsValid(owner))
		return;
	run->settings = warehouse_apply_settings(run->job->warehouse, owner);

	/* A limit that is meant for the server's sessions does not apply. */
	if (server_option(run->settings, "statement_timeout") != NULL && StatementTimeout > 0)
		enable_timeout_after(STATEMENT_TIMEOUT, StatementTimeout);
	pgstat_report_activity(STATE_RUNNING, psprintf("refresh %s", access_qualified_name(run->job->object)));
	name_worker("refresh", access_qualified_name(run->job->object));
	run->result = scheduled_refresh(run->job->object, run->job->due, &observer);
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

	/* An outage of capture must not leave every table suspended. */
	scheduled_record_abort(run->job->object, run->job->started, run->error,
						   !run->gave_way && !capture_error_is_stall(run->error));
}

static ScheduledOutcome
settle_error(RefreshJob *run)
{
	const ErrorData *unrecorded;

	if (error_is_contention(run->error))
		return SCHEDULED_POSTPONED;
	run->gave_way = error_is_interruption(run->error) && worker_slot_was_interrupted();
	unrecorded = attempt_transaction(record_abort, run);
	if (run->gave_way || (unrecorded != NULL && error_is_contention(unrecorded)))
		return SCHEDULED_POSTPONED;
	if (unrecorded == NULL)
		return SCHEDULED_FAILED;

	ereport(LOG,
			(errcode(run->error->sqlerrcode),
			 errmsg("could not refresh dynamic table %u, nor record that: %s", run->job->object, run->error->message)));
	return SCHEDULED_UNRECORDED;
}

static ScheduledResult
run_refresh(const Job *job)
{
	RefreshJob run = {.job = job, .result.outcome = SCHEDULED_POSTPONED};

	refresh_job = job;
	report_table(InvalidOid);
	run.error = attempt_transaction(refresh, &run);
	crash_backoff_note_table(InvalidOid, 0);
	disable_timeout(STATEMENT_TIMEOUT, false);
	if (run.settings != NIL)
		ResetAllOptions();
	if (run.error == NULL)
		return run.result;
	return (ScheduledResult){.outcome = settle_error(&run)};
}

static void
discard_session(void *arg)
{
	DiscardStmt statement = {T_DiscardStmt, DISCARD_ALL};

	DiscardCommand(&statement, true);
}

static void
name_after_task(void *arg)
{
	const Task *task = task_read(((const Job *) arg)->object);

	if (task != NULL)
		name_worker("task", quote_qualified_identifier(get_namespace_name(task->schema), task->name));
}

static void
run_task(const Job *job)
{
	(void) attempt_transaction(name_after_task, (void *) job);
	task_execute(job->object, job->run, job->warehouse, worker_slot_was_interrupted);

	/* The next task must find nothing of this one's. */
	if (attempt_transaction(discard_session, NULL) != NULL)
		proc_exit(0);
}

static void
deliver(void *arg)
{
	name_worker("deliver", "webhooks");
	pgstat_report_activity(STATE_RUNNING, "deliver webhooks");
	if (OidIsValid(installed_extension()))
		webhook_deliver(((const Job *) arg)->object);
}

static ScheduledResult
run_webhooks(const Job *job)
{
	const ErrorData *error = attempt_transaction(deliver, (void *) job);

	if (error != NULL)
		ereport(LOG, (errcode(error->sqlerrcode), errmsg("could not deliver webhooks: %s", error->message)));
	return (ScheduledResult){.outcome = error == NULL ? SCHEDULED_DONE : SCHEDULED_FAILED};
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
		case JOB_TASK:
			run_task(job);
			break;
		case JOB_WEBHOOKS:
			result = run_webhooks(job);
			break;
	}

	/* The job's own, and any advisory locks that users' functions left. */
	LockReleaseAll(DEFAULT_LOCKMETHOD, true);
	LockReleaseAll(USER_LOCKMETHOD, true);

	worker_slot_report(JOB_FINISHED, &result);
	pgstat_report_appname(MyBgworkerEntry->bgw_type);
	pgstat_report_activity(STATE_IDLE, NULL);
	pgstat_report_stat(true);
}

static void
work(ProcessRole role)
{
	MemoryContext context = AllocSetContextCreate(TopMemoryContext, "job", ALLOCSET_DEFAULT_SIZES);

	worker_slot_attach(process_begin(role));
	for (;;)
	{
		Job job;

		MemoryContextSwitchTo(context);
		MemoryContextReset(context);
		if (worker_slot_take_job(&job))
			run_job(&job);
		process_sleep_until(DT_NOEND);
	}
}

void
dt_worker_main(Datum argument)
{
	work(ROLE_WORKER);
}

void
dt_task_worker_main(Datum argument)
{
	work(ROLE_TASK_WORKER);
}
