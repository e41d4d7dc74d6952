/*
 * copied_database.c
 *	  Discard what a copied or upgraded database inherited from its original.
 *
 * A dump brings definitions alone.  CREATE DATABASE ... TEMPLATE and pg_upgrade bring the contents
 * of the private tables too, and part of that is about the original: its position in the WAL, its
 * runs of tasks, and OIDs that pg_upgrade hands out anew.
 *
 * The scheduler recognizes such a database by capture's stored position, which names another
 * cluster or database (slot_state_is_foreign()).  Each step of the reset commits on its own and can
 * be repeated.  The position is discarded last, so after a crash the whole reset is done again.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "capture/slot.h"
#include "catalog/extension.h"
#include "catalog/locks.h"
#include "catalog/private_table.h"
#include "notify/webhook.h"
#include "refresh/state.h"
#include "refresh/status.h"
#include "scheduler/maintenance/copied_database.h"
#include "scheduler/maintenance/upgrade_mark.h"
#include "scheduler/transaction.h"
#include "task/upgraded_runs.h"
#include "util/process.h"
#include "util/settings.h"

#define RETRY_MS 100

/*
 * Drop one dynamic table's state tables, and have its next refresh rebuild it.
 * pg_upgrade gives state tables ordinary dependencies on their types, through which DROP TYPE ...
 * CASCADE would take the whole extension.  Besides, another version of PostgreSQL may compute
 * another result, so even a table that reads only dynamic tables has to be rebuilt.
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

/* Run a function in a transaction, again and again until that commits. */
static void
retry_until_done(AttemptBody body, void *arg)
{
	while (!scheduler_try_transaction(body, arg))
		process_sleep_until(TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RETRY_MS));
}

typedef struct CopyCheck
{
	bool is_copy;
	List *tables; /* if so, the OIDs of its dynamic tables */
} CopyCheck;

static void
check_for_copy(void *arg)
{
	CopyCheck *check = arg;

	check->is_copy = OidIsValid(installed_extension()) && slot_state_is_foreign();
	check->tables = check->is_copy ? private_table_keys(PRIVATE_STATUS) : NIL;

	/* If the original never had a scheduler, an upgrade leaves its mark but nothing to reset. */
	if (!check->is_copy && OidIsValid(installed_extension()))
		(void) upgrade_mark_take();
}

/*
 * Delete the runs of tasks and the undelivered webhooks: the original of a copy keeps that history
 * and sends those webhooks.  An upgraded database is its original's only successor, and so keeps
 * both, unless dynamic_tables.restored_task_delay is -1.  Requests for runs are deleted in any
 * case.
 */
static void
reset_runs_and_webhooks(void)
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
finish_reset(void *arg)
{
	if (!OidIsValid(installed_extension()))
		return;
	reset_runs_and_webhooks();
	slot_discard();
}

void
copied_database_reset(void)
{
	CopyCheck check = {0};
	ListCell *cell;

	retry_until_done(check_for_copy, &check);
	if (!check.is_copy)
		return;
	ereport(LOG,
			(errmsg("dynamic_tables finds that its database was copied or upgraded"),
			 errdetail("Dynamic tables will be rebuilt, and streams checked for gaps.  "
					   "A copy keeps no runs of tasks and no undelivered webhooks.")));
	foreach(cell, check.tables)
		retry_until_done(discard_operator_state, &lfirst_oid(cell));
	list_free(check.tables);
	retry_until_done(finish_reset, NULL);
}
