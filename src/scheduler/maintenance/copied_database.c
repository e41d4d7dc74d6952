/*
 * copied_database.c
 *	  Discard what a copied or upgraded database inherited from its original.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "capture/slot.h"
#include "catalog/locks.h"
#include "catalog/private_table.h"
#include "notify/webhook.h"
#include "refresh/state.h"
#include "refresh/status.h"
#include "scheduler/maintenance/copied_database.h"
#include "scheduler/maintenance/upgrade_mark.h"
#include "scheduler/transaction.h"
#include "stream/backlog.h"
#include "stream/progress.h"
#include "task/upgraded_runs.h"
#include "util/process.h"
#include "util/settings.h"

#define RETRY_MS 100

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
	while (!scheduler_try_transaction(chore, arg))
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
copied_database_reset(void)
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
