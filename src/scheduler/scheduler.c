/*
 * scheduler.c
 *	  A database's scheduler: its main loop, and its beginning and end.
 *
 * It keeps the capture worker running, hands refreshes and tasks to warehouses,
 * and does small chores between.  It runs no user's code and never waits long.
 * It exits when the database has nothing to maintain, or its turn is over.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/pmsignal.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "capture/slot.h"
#include "catalog/scheduler_signal.h"
#include "catalog/version.h"
#include "refresh/history.h"
#include "scheduler/capture_control.h"
#include "scheduler/crash_backoff.h"
#include "scheduler/dispatch.h"
#include "scheduler/maintenance/backlog_limit.h"
#include "scheduler/maintenance/copied_database.h"
#include "scheduler/maintenance/maintenance.h"
#include "scheduler/maintenance/restored_tasks.h"
#include "scheduler/missed_lag.h"
#include "scheduler/pool/pool_manager.h"
#include "scheduler/pool/usage.h"
#include "scheduler/task_queue.h"
#include "scheduler/task_roots.h"
#include "scheduler/transaction.h"
#include "scheduler/turns.h"
#include "scheduler/webhook_dispatch.h"
#include "source/tracking_start.h"
#include "util/freshness.h"
#include "util/process.h"
#include "util/settings.h"

#define MAX_SLEEP_MS 1000

/* A stream of DDL must not keep the scheduler reading the catalog. */
#define MIN_RELOAD_PAUSE_MS 10
#define RELOAD_PAUSE_FACTOR 5

/* While other databases wait, a turn lasts this long at most, and goes on for work that is due this soon. */
#define TURN_MS 500
#define SOON_MS 50

/* A replication slot holds WAL until capture has read it, so it needs a turn this often. */
#define CAPTURE_INTERVAL_MS 10000

/* So long does a scheduler with nothing to maintain wait for more. */
#define LINGER_MS 1000

#define UPDATE_POLL_MS 250
#define UPDATE_REMINDER_MS 600000

PGDLLEXPORT void dt_scheduler_main(Datum argument);

static struct
{
	Oid extension; /* the installation that it serves */
	Oid found_extension;
	bool awaits_update; /* the extension's SQL is of another version than this library */
	TimestampTz update_reported_at;
	Dispatcher dispatcher;
	Maintenance maintenance;
	TimestampTz next_reload;
	TimestampTz idle_since; /* 0 while there is something to maintain */
} scheduler;

static void
handle_mail(void *arg)
{
	const SchedulerRequest *mail = arg;
	const HistoryEntry *failure = (const HistoryEntry *) mail->body.data;

	switch (mail->kind)
	{
		case SCHEDULER_REQUEST_START_TRACKING:
			tracking_record(*(const Oid *) mail->body.data);
			break;
		case SCHEDULER_REQUEST_RECORD_FAILURE:
			if (is_dynamic_table(failure->relid))
				history_add(failure);
			break;
	}
}

static void
record_lost_job(void *arg)
{
	const Job *job = arg;
	ErrorData error = {.sqlerrcode = ERRCODE_ADMIN_SHUTDOWN, .message = "the worker exited during the refresh"};

	scheduled_record_abort(job->object, job->started, &error, true);
}

static void
handle_refresh_event(JobEvent *event)
{
	dispatch_handle_event(&scheduler.dispatcher, event);
	if (event->kind == JOB_LOST)
		(void) scheduler_try_transaction(record_lost_job, &event->job);

	/* The back-off must be known before the table is looked at again. */
	if (event->kind == JOB_LOST || (event->kind == JOB_FINISHED && event->result.outcome == SCHEDULED_FAILED))
		scheduler.next_reload = DT_NOBEGIN;
}

static void
collect_news(const Turn *turn)
{
	JobEvent event;
	SchedulerRequest mail;

	if (scheduler_request_take(&mail))
		scheduler_request_answer(scheduler_try_transaction(handle_mail, &mail));

	while (pool_manager_next_event(&event))
	{
		/* The end of a job can leave more to do, which takes a turn. */
		if (!turn->is_held)
			(void) shared_request_database(MyDatabaseId);
		if (event.job.kind == JOB_REFRESH)
			handle_refresh_event(&event);
		else if (event.job.kind == JOB_TASK)
			task_queue_handle_event(&event);
		else
			webhook_dispatch_handle_event(&event);
	}
}

static bool
is_scheduled(Oid relid)
{
	return schedule_find(&scheduler.dispatcher.schedule, relid) != NULL;
}

static void
remind_of_update(void)
{
	TimestampTz now = GetCurrentTimestamp();

	if (!TimestampDifferenceExceeds(scheduler.update_reported_at, now, UPDATE_REMINDER_MS))
		return;
	scheduler.update_reported_at = now;
	version_report_mismatch(WARNING);
}

static void
reload(void *arg)
{
	scheduler.found_extension = installed_extension();
	if (scheduler.found_extension != scheduler.extension)
		return;
	scheduler.awaits_update = !version_is_current();
	if (scheduler.awaits_update)
	{
		remind_of_update();
		schedule_clear(&scheduler.dispatcher.schedule);
		return;
	}
	schedule_load(&scheduler.dispatcher.schedule);

	/* Tables may have been dropped between turns. */
	if (turn_follows_pause())
		freshness_forget_database(MyDatabaseId, is_scheduled);
}

/* Returns when to call again. */
static TimestampTz
reload_if_outdated(void)
{
	TimestampTz start = GetCurrentTimestamp();

	if (schedule_is_outdated() && start >= scheduler.next_reload)
	{
		TimestampTz end;

		(void) scheduler_try_transaction(reload, NULL);
		end = GetCurrentTimestamp();
		scheduler.next_reload = TimestampTzPlusMilliseconds(end + RELOAD_PAUSE_FACTOR * (end - start),
															scheduler.awaits_update ? UPDATE_POLL_MS : MIN_RELOAD_PAUSE_MS);
	}
	return schedule_is_outdated() ? scheduler.next_reload : DT_NOEND;
}

static TimestampTz
earlier(TimestampTz a, TimestampTz b)
{
	return Min(a, b);
}

/* Start the jobs that are due.  Returns when the next will be. */
static TimestampTz
start_jobs(void)
{
	TimestampTz due = webhook_dispatch_due();

	due = earlier(due, dispatch_due_tables(&scheduler.dispatcher));
	task_queue_submit_until(DT_NOEND);
	return due;
}

/* Returns when to make the next pass, and sets "due" to when there will next be work that takes a turn. */
static TimestampTz
make_pass(const Turn *turn, TimestampTz *due)
{
	Schedule *schedule = &scheduler.dispatcher.schedule;
	TimestampTz next = capture_control_work(turn, schedule->count > 0 || scheduler.awaits_update);

	/* Until the update, changes are captured, and nothing is refreshed, run or thrown away. */
	if (scheduler.awaits_update)
	{
		*due = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CAPTURE_INTERVAL_MS);
		return next;
	}
	*due = task_roots_work();
	pool_manager_begin_round();
	if (turn->is_held)
		*due = earlier(*due, start_jobs());
	next = earlier(next, task_queue_next_timeout());
	next = earlier(next, pool_manager_end_round(turn->is_held && (schedule->count > 0 || task_roots_exist())));
	if (turn->is_held)
		next = earlier(next, missed_lag_watch(schedule));

	next = earlier(next, backlog_limit_work(schedule));
	*due = earlier(*due, restored_tasks_resume());
	next = earlier(next, maintenance_work(&scheduler.maintenance));
	if (schedule_is_outdated())
		*due = earlier(*due, scheduler.next_reload);
	return earlier(next, *due);
}

/* Is any work that was due when the turn began yet to be started? */
static bool
has_work_left(void)
{
	return pool_manager_load().queued > 0 || !capture_control_has_caught_up() || !maintenance_is_idle(&scheduler.maintenance) ||
		   !XLogRecPtrIsInvalid(scheduler.dispatcher.probe_position);
}

/* Returns when to call again. */
static TimestampTz
yield_turn(const Turn *turn, TimestampTz due)
{
	TimestampTz now = GetCurrentTimestamp();
	bool is_busy = has_work_left() || pool_manager_load().busy > 0 || turn->capture_is_awaited ||
				   due <= TimestampTzPlusMilliseconds(now, turn->demand == TURN_AWAITED ? 0 : SOON_MS);

	if (is_busy && !TimestampDifferenceExceeds(turn->began, now, TURN_MS))
		return TimestampTzPlusMilliseconds(now, NO_ROOM_RETRY_MS);
	if (capture_control_is_needed())
		due = earlier(due, TimestampTzPlusMilliseconds(now, CAPTURE_INTERVAL_MS));
	turn_end(turn, has_work_left() || due == DT_NOEND ? now : due);
	return now;
}

static bool
is_idle(TimestampTz due)
{
	WarehouseLoad load = pool_manager_load();

	return due == DT_NOEND && load.busy == 0 && load.queued == 0 && !capture_control_is_needed();
}

/* For a database with nothing to maintain.  Returns true if the scheduler is to exit. */
static bool
try_to_retire(const Turn *turn)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz due;

	if (scheduler.idle_since == 0)
		scheduler.idle_since = now;
	if (turn->demand == TURN_NOT_WANTED && !TimestampDifferenceExceeds(scheduler.idle_since, now, LINGER_MS))
		return false;

	/* A prepared transaction may have committed since the pass, and has made no request. */
	if (!maintenance_finish(&scheduler.maintenance, &due) || schedule_is_outdated() || task_roots_work() != DT_NOEND ||
		!webhook_dispatch_is_idle() || !task_roots_hand_over())
		return false;
	if (due == DT_NOEND)
		return turn_try_withdraw(turn);
	turn_end(turn, due);
	return turn_try_exit();
}

/* Returns true if the scheduler is to exit, and otherwise may lower "next". */
static bool
consider_leaving(const Turn *turn, TimestampTz due, TimestampTz *next)
{
	if (!turn->is_held)
	{
		*next = earlier(*next, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), SOON_MS));
		return pool_manager_load().busy == 0 && !capture_control_is_running() &&
			   (scheduler.awaits_update || task_roots_hand_over()) && turn_try_exit();
	}
	if (!is_idle(due))
		scheduler.idle_since = 0;
	else if (try_to_retire(turn))
		return true;
	if (turn->demand != TURN_NOT_WANTED)
		*next = earlier(*next, yield_turn(turn, due));
	return false;
}

/* Returns true if the scheduler is to exit, or false if the extension is no longer the one that it began with. */
static bool
serve(Turn turn, MemoryContext context)
{
	for (;; turn = turn_look())
	{
		TimestampTz next = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), MAX_SLEEP_MS);
		TimestampTz due;

		MemoryContextSwitchTo(context);
		MemoryContextReset(context);
		collect_news(&turn);
		next = earlier(next, reload_if_outdated());
		if (scheduler.found_extension != scheduler.extension)
			return false;
		next = earlier(next, make_pass(&turn, &due));
		if (consider_leaving(&turn, due, &next))
			return true;

		pgstat_report_stat(false);
		process_sleep_until(next);
	}
}

static void
stop_children(void)
{
	pool_manager_close();
	capture_control_terminate();
}

static void
on_exit_scheduler(int code, Datum argument)
{
	/* Whatever it was doing for a sender must be over before the sender goes on. */
	AbortOutOfAnyTransaction();
	LWLockReleaseAll();
	scheduler_request_answer(false);
	stop_children();

	/* Its jobs and its notes are lost, so the next turn cannot wait until the time that it named. */
	if (code != 0)
		(void) shared_request_database(MyDatabaseId);

	/* No new server can start while a worker is still in a long job. */
	if (!PostmasterIsAlive())
		(void) shared_terminate_processes(MyDatabaseId);
}

/* Lets the launcher go on to try the next database. */
static void
note_examined(void)
{
	shared_lock_own_database()->has_been_examined = true;
	LWLockRelease(shared_lock());
	shared_wake(ROLE_LAUNCHER);
}

/* Returns false unless it is installed, or an open transaction may be installing it. */
static bool
find_extension(void)
{
	bool is_expected = false;

	transaction_begin();
	if (!OidIsValid(installed_extension()))
		is_expected = !shared_try_lock_unused_database();
	scheduler.extension = scheduler.found_extension = installed_extension();
	scheduler.awaits_update = !version_is_current();
	if (OidIsValid(scheduler.extension))
		scheduler_signal_listen();
	else if (!is_expected)
		slot_drop();
	transaction_commit();
	return is_expected || OidIsValid(scheduler.extension);
}

/* Returns true if the scheduler is to exit. */
static bool
await_extension(const Turn *turn)
{
	TimestampTz again = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), MAX_SLEEP_MS);

	if (turn->is_held && turn->demand != TURN_NOT_WANTED)
		turn_end(turn, again);
	if (turn_try_exit())
		return true;
	process_sleep_until(again);
	return false;
}

static void
forget_installation(void)
{
	usage_forget_database(MyDatabaseId);
	stop_children();
	schedule_clear(&scheduler.dispatcher.schedule);
	task_roots_clear();
	webhook_dispatch_clear();
}

/* Returns true if the scheduler is to exit. */
static bool
serve_installation(MemoryContext context)
{
	Turn turn;

	/* A predecessor's, or the one of an installation that is gone. */
	while (shared_process_is_running(ROLE_CAPTURE, MyDatabaseId))
		process_sleep_until(TimestampTzPlusMilliseconds(GetCurrentTimestamp(), MIN_RELOAD_PAUSE_MS));

	turn = turn_look();
	if (!find_extension())
	{
		usage_forget_database(MyDatabaseId);
		return turn_try_withdraw(&turn);
	}
	note_examined();
	if (!OidIsValid(scheduler.extension))
		return await_extension(&turn);

	copied_database_reset();
	crash_backoff_record();
	maintenance_begin(&scheduler.maintenance);
	if (serve(turn, context))
		return true;
	forget_installation();
	return false;
}

void
dt_scheduler_main(Datum argument)
{
	MemoryContext context = AllocSetContextCreate(TopMemoryContext, "scheduler pass", ALLOCSET_DEFAULT_SIZES);

	process_begin(ROLE_SCHEDULER);
	before_shmem_exit(on_exit_scheduler, (Datum) 0);
	if (!turn_take_over())
		freshness_forget_database(MyDatabaseId, NULL);
	do
	{
		MemoryContextSwitchTo(context);
		MemoryContextReset(context);
	} while (!serve_installation(context));
}
