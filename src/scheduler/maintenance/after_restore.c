/*
 * after_restore.c
 *	  Take up work in a database that was restored, copied or upgraded.
 *
 * A dump brings definitions alone.  CREATE DATABASE ... TEMPLATE and pg_upgrade
 * bring the extension's own relations too, and part of what they hold is about
 * the original: its slot, its runs, and OIDs that pg_upgrade hands out anew.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "capture/slot.h"
#include "catalog/scheduler_signal.h"
#include "catalog/locks.h"
#include "catalog/restore.h"
#include "catalog/private_table.h"
#include "notify/webhook.h"
#include "refresh/state.h"
#include "refresh/status.h"
#include "util/process.h"
#include "util/settings.h"
#include "scheduler/maintenance/after_restore.h"
#include "scheduler/maintenance/maintenance.h"
#include "scheduler/turns.h"
#include "scheduler/maintenance/upgrade_mark.h"
#include "stream/backlog.h"
#include "stream/progress.h"
#include "task/task.h"
#include "task/upgraded_runs.h"

#define RETRY_MS 100

/* pg_restore --jobs closes its first session before it opens the others. */
#define RECONNECT_MS 2000

/* Reading all tasks after each edit of one would take too long. */
#define SEARCH_PAUSE_MS 250

/* How often to see whether dynamic_tables.restored_task_delay is still -1. */
#define SUSPENDED_RECHECK_MS 60000

static struct
{
	uint64 seen_definitions;
	TimestampTz next_search;
} tasks;

/*
 * pg_upgrade gives the stores ordinary dependencies on their types, through
 * which DROP TYPE ... CASCADE would take the whole extension.  Besides, another
 * version may compute another result, so even a table that reads only dynamic
 * tables has to be rebuilt.
 */
static void
discard_operator_state(void *arg)
{
	Oid relid = *(Oid *) arg;

	if (!OidIsValid(installed_extension()))
		return;
	lock_take(relid, LOCK_TO_REFRESH, 0);
	state_drop_all(relid);
	status_demand_rebuild(relid, REBUILD_FOR_NEW_DATABASE);
}

/* A stream on dynamic tables goes on, since their rebuilds log what differs. */
static void
end_streams(void *arg)
{
	ListCell *cell;

	if (!OidIsValid(installed_extension()))
		return;
	foreach(cell, progress_read_all())
	{
		const Progress *progress = lfirst(cell);

		if (progress->epoch != 0)
			progress_add_gap(progress->relid, STALE_BY_COPY);
	}
}

static void
insist(AttemptBody chore, void *arg)
{
	while (!maintenance_try(chore, arg))
		process_sleep_until(TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RETRY_MS));
}

typedef struct Survey
{
	bool is_foreign;
	List *tables;
} Survey;

static void
survey_database(void *arg)
{
	Survey *survey = arg;

	survey->is_foreign = OidIsValid(installed_extension()) && slot_state_is_foreign();
	survey->tables = survey->is_foreign ? private_table_keys(PRIVATE_STATUS) : NIL;

	/* The original never had a scheduler, so it left nothing to settle. */
	if (!survey->is_foreign && OidIsValid(installed_extension()))
		(void) upgrade_mark_take();
}

/* The original of a copy sends the webhooks and keeps the history.  An upgraded database is its only successor. */
static void
settle_records(void)
{
	private_table_delete_all(PRIVATE_TASK_REQUESTS, InvalidOid);
	if (upgrade_mark_take() && setting_restored_task_delay >= 0)
	{
		upgraded_runs_adopt();
		webhook_adopt_upgraded();
		return;
	}
	private_table_delete_all(PRIVATE_GRAPH_RUNS, InvalidOid);
	private_table_delete_all(PRIVATE_TASK_RUNS, InvalidOid);
	private_table_delete_all(PRIVATE_WEBHOOKS, InvalidOid);
}

static void
adopt_state(void *arg)
{
	if (!OidIsValid(installed_extension()))
		return;
	settle_records();
	slot_discard();
}

/* The state stays foreign until the last step, so a crash cannot leave this half done. */
void
after_restore_settle(void)
{
	Survey survey = {0};
	ListCell *cell;

	insist(survey_database, &survey);
	if (!survey.is_foreign)
		return;
	ereport(LOG,
			(errmsg("dynamic_tables finds that its database was copied or upgraded"),
			 errdetail("Dynamic tables will be rebuilt, and streams on other tables are stale.  "
					   "A copy keeps no runs of tasks and no undelivered webhooks.")));
	insist(end_streams, NULL);
	foreach(cell, survey.tables)
		insist(discard_operator_state, &lfirst_oid(cell));
	list_free(survey.tables);
	insist(adopt_state, NULL);
}

/* Only a restore makes a table with no status, and its first session may be over already. */
void
after_restore_note_table(ScheduledTable *table)
{
	PrivateScan *scan = private_table_scan(PRIVATE_STATUS, table->relid);
	TimestampTz *after = &turn_notes()->first_loads_after;

	if (!private_table_next(scan))
	{
		/* A wait that began afresh with each turn would never end. */
		if (*after == 0 || !turn_follows_pause())
			*after = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RECONNECT_MS);
		table->postponed_until = *after;
	}
	private_table_end(scan);
}

/* Its sources may be half loaded, and its owner still without privileges. */
bool
after_restore_holds_first_load(ScheduledTable *table, TimestampTz now)
{
	if (!restore_is_under_way())
		return false;
	turn_notes()->first_loads_after = TimestampTzPlusMilliseconds(now, RECONNECT_MS);
	table->postponed_until = Max(table->postponed_until, turn_notes()->first_loads_after);
	return true;
}

static bool
is_waiting(const Task *task)
{
	return task != NULL && task->resumed_at == 0 && task->suspension != NULL &&
		   strcmp(task->suspension, TASK_RESTORED) == 0;
}

static void
resume_waiting_tasks(void *arg)
{
	List *all = task_list(InvalidOid);
	ListCell *cell;

	/* Asked after the listing, this covers a restore that has only just made a task. */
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

static void
find_waiting_task(void *arg)
{
	ListCell *cell;

	foreach(cell, task_list(InvalidOid))
		*(bool *) arg |= is_waiting(lfirst(cell));
}

/* Sets or clears the time since which a task waits.  Returns false if it is too early to tell. */
static bool
notice_waiting_tasks(TimestampTz now, TimestampTz *since)
{
	uint64 definitions = scheduler_signal_count(SCHEDULER_SIGNAL_TASKS);
	bool any_waits = false;

	if (tasks.seen_definitions == definitions)
		return true;
	if (now < tasks.next_search)
		return false;
	tasks.next_search = TimestampTzPlusMilliseconds(now, SEARCH_PAUSE_MS);
	if (!maintenance_try(find_waiting_task, &any_waits))
		return false;
	tasks.seen_definitions = definitions;
	if (!any_waits || *since == 0)
		*since = any_waits ? now : 0;
	return true;
}

/* The delay bridges the gaps between the sessions of one restore. */
TimestampTz
after_restore_resume_tasks(void)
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
			 maintenance_try(resume_waiting_tasks, &is_done) && is_done)
		*since = 0;
	return Max(TimestampTzPlusMilliseconds(*since, setting_restored_task_delay), TimestampTzPlusMilliseconds(now, RETRY_MS));
}
