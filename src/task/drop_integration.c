/*
 * drop_integration.c
 *	  drop_notification_integration(), which has to know of tasks.
 *
 * A task stores its integrations by name.  Without this check, a drop would
 * silently end the alerts of every task that names the integration.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "notify/integration.h"
#include "task/task.h"
#include "util/arguments.h"

PG_FUNCTION_INFO_V1(dt_drop_notification_integration);

static void
refuse_if_named(const Task *task, TaskOption option, const char *name)
{
	if (task->options[option] != NULL && strcmp(task->options[option], name) == 0)
		ereport(ERROR,
				(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				 errmsg("cannot drop notification integration \"%s\" because it is in use", name),
				 errdetail("Task \"%s\" names it.", task->name),
				 errhint("Unset it with alter_task() first, or change the integration with or_replace.")));
}

Datum
dt_drop_notification_integration(PG_FUNCTION_ARGS)
{
	const char *name = server_name_argument(fcinfo, 0);
	bool existed;
	ListCell *cell;

	PreventCommandIfReadOnly("drop_notification_integration()");
	existed = server_find(&integration_kind, name, true) != NULL;

	/* The drop checks ownership, so it comes before an error that names a task. */
	integration_drop(name, argument_flag(fcinfo, 1));
	foreach(cell, existed ? task_list(InvalidOid) : NIL)
	{
		refuse_if_named(lfirst(cell), TASK_ERROR_INTEGRATION, name);
		refuse_if_named(lfirst(cell), TASK_SUCCESS_INTEGRATION, name);
	}
	PG_RETURN_VOID();
}
