/*
 * context.c
 *	  The SQL functions through which a running task learns about its run.
 *
 * They have Snowflake's names, such as system$get_predecessor_return_value(), and raise an error
 * outside a task.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/timestamp.h"

#include "task/execute.h"
#include "util/arguments.h"

#define MAX_RETURN_VALUE_BYTES 10240

PG_FUNCTION_INFO_V1(dt_set_return_value);
PG_FUNCTION_INFO_V1(dt_get_predecessor_return_value);
PG_FUNCTION_INFO_V1(dt_get_task_graph_config);
PG_FUNCTION_INFO_V1(dt_task_runtime_info);

static Datum
return_text(FunctionCallInfo fcinfo, const char *text)
{
	if (text == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(text));
}

Datum
dt_set_return_value(PG_FUNCTION_ARGS)
{
	const char *value = argument_optional_text(fcinfo, 0);

	(void) task_current_run("system$set_return_value");
	if (value != NULL && strlen(value) > MAX_RETURN_VALUE_BYTES)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("the return value of a task cannot exceed %d bytes", MAX_RETURN_VALUE_BYTES)));
	task_set_return_value(value);
	return return_text(fcinfo, value);
}

/* The TaskRuns of a task's parents.  A finalizer has none, but it may ask for any other task "by_name". */
static List *
predecessors_of(const TaskRun *self, bool by_name)
{
	List *found = NIL;
	ListCell *cell;

	foreach(cell, graph_run_tasks(self->root, self->graph_run, NULL))
	{
		TaskRun *run = lfirst(cell);

		if (list_member_oid(self->parents, run->task) || (self->is_finalizer && by_name && run->task != self->task))
			found = lappend(found, run);
	}
	return found;
}

Datum
dt_get_predecessor_return_value(PG_FUNCTION_ARGS)
{
	const TaskRun *self = task_current_run("system$get_predecessor_return_value");
	List *predecessors = predecessors_of(self, !PG_ARGISNULL(0));
	const RangeVar *name;
	ListCell *cell;

	if (PG_ARGISNULL(0) && list_length(predecessors) == 1)
		return return_text(fcinfo, ((TaskRun *) linitial(predecessors))->return_value);
	if (PG_ARGISNULL(0))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("task \"%s\" has %d predecessors", self->name, list_length(predecessors)),
				 errhint("Name the task whose return value is wanted.")));

	name = argument_name(fcinfo, 0);
	foreach(cell, predecessors)
	{
		const TaskRun *run = lfirst(cell);

		if (strcmp(run->name, name->relname) == 0 && (name->schemaname == NULL || strcmp(run->schema_name, name->schemaname) == 0))
			return return_text(fcinfo, run->return_value);
	}
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("task \"%s\" is not a predecessor of \"%s\"", name->relname, self->name)));
}

static const TaskRun *
root_run_of(const TaskRun *run)
{
	return linitial(graph_run_tasks(run->root, run->graph_run, NULL));
}

/* The root's config as it was when the graph run began, or the part at a path such as "targets[0].name". */
Datum
dt_get_task_graph_config(PG_FUNCTION_ARGS)
{
	const TaskRun *self = task_current_run("system$get_task_graph_config");
	const char *config = task_parse(root_run_of(self)->label)->options[TASK_CONFIG];
	const char *path = argument_optional_text(fcinfo, 0);
	Datum *steps;
	int count = 0;

	if (config == NULL || path == NULL)
		return return_text(fcinfo, config);
	steps = palloc((strlen(path) + 1) * sizeof(Datum));
	for (path += strspn(path, ".[]"); *path != '\0'; path += strspn(path, ".[]"))
	{
		int length = (int) strcspn(path, ".[]");

		steps[count++] = PointerGetDatum(cstring_to_text_with_len(path, length));
		path += length;
	}
	return jsonb_get_element(DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(config))), steps, count,
							 &fcinfo->isnull, true);
}

/* The latest graph run of a root that succeeded; or NULL. */
static const GraphRun *
last_success(Oid root)
{
	PrivateScan *scan = graph_run_scan(root);
	const GraphRun *run;

	do
		run = graph_run_next(scan);
	while (run != NULL && run->state != RUN_SUCCEEDED);
	private_table_end(scan);
	return run;
}

static const char *
graph_run_id(const GraphRun *run)
{
	return run != NULL ? psprintf(INT64_FORMAT, run->id) : NULL;
}

static const char *
graph_run_time(const GraphRun *run)
{
	return run != NULL ? JsonEncodeDateTime(NULL, TimestampTzGetDatum(run->scheduled_time), TIMESTAMPTZOID, NULL) : NULL;
}

static const char *
runtime_info(const TaskRun *self, const char *key)
{
	if (pg_strcasecmp(key, "CURRENT_TASK_NAME") == 0)
		return self->name;
	if (pg_strcasecmp(key, "CURRENT_ROOT_TASK_NAME") == 0)
		return self->root_name;
	if (pg_strcasecmp(key, "CURRENT_ROOT_TASK_UUID") == 0)
		return psprintf("%u", self->root);
	if (pg_strcasecmp(key, "CURRENT_TASK_GRAPH_RUN_GROUP_ID") == 0)
		return psprintf(INT64_FORMAT, self->graph_run);
	if (pg_strcasecmp(key, "CURRENT_TASK_GRAPH_ORIGINAL_SCHEDULED_TIMESTAMP") == 0)
		return graph_run_time(graph_run_read(self->root, self->graph_run));
	if (pg_strcasecmp(key, "LAST_SUCCESSFUL_TASK_GRAPH_RUN_GROUP_ID") == 0)
		return graph_run_id(last_success(self->root));
	if (pg_strcasecmp(key, "LAST_SUCCESSFUL_TASK_GRAPH_ORIGINAL_SCHEDULED_TIMESTAMP") == 0)
		return graph_run_time(last_success(self->root));
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("unrecognized key \"%s\"", key),
			 errhint("The keys are CURRENT_TASK_NAME, CURRENT_ROOT_TASK_NAME, CURRENT_ROOT_TASK_UUID, and CURRENT_ or "
					 "LAST_SUCCESSFUL_ followed by TASK_GRAPH_RUN_GROUP_ID or TASK_GRAPH_ORIGINAL_SCHEDULED_TIMESTAMP.")));
}

Datum
dt_task_runtime_info(PG_FUNCTION_ARGS)
{
	const TaskRun *self = task_current_run("system$task_runtime_info");

	argument_require(fcinfo, 0, "key");
	return return_text(fcinfo, runtime_info(self, argument_optional_text(fcinfo, 0)));
}
