/*
 * task_facts.c
 *	  What lineage and health() need to know of tasks, beyond the view "tasks".
 *
 * A task's body is text, so the relations that it reads and writes are found from its syntax alone.
 * That finds nothing inside a procedure or a PL/pgSQL block.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/varlena.h"

#include "monitor/row.h"
#include "util/attempt.h"
#include "util/owner.h"
#include "util/settings.h"
#include "task/body.h"
#include "task/run.h"
#include "task/task.h"

PG_FUNCTION_INFO_V1(dt_task_facts);

/* The relations that a task reads and writes. */
typedef struct TaskRelations
{
	const Task *task;
	List *read;		   /* OIDs */
	List *written;	   /* OIDs */
	List *local_names; /* String: the names of the current statement's WITH queries */
} TaskRelations;

/* Add the relation with this name to a list of OIDs, if it exists and is not there yet.  Takes no lock. */
static List *
with_relation(List *relids, const RangeVar *name)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);

	return OidIsValid(relid) ? list_append_unique_oid(relids, relid) : relids;
}

/* The relation that a raw statement writes; NULL for any other node. */
static const RangeVar *
target_of(const Node *node)
{
	switch (nodeTag(node))
	{
		case T_InsertStmt:
			return ((const InsertStmt *) node)->relation;
		case T_UpdateStmt:
			return ((const UpdateStmt *) node)->relation;
		case T_DeleteStmt:
			return ((const DeleteStmt *) node)->relation;
		case T_MergeStmt:
			return ((const MergeStmt *) node)->relation;
		default:
			return NULL;
	}
}

static bool
collect_local_names(Node *node, void *arg)
{
	TaskRelations *relations = arg;

	if (node != NULL && IsA(node, CommonTableExpr))
		relations->local_names = lappend(relations->local_names, makeString(((CommonTableExpr *) node)->ctename));
	return node != NULL && raw_expression_tree_walker(node, collect_local_names, arg);
}

static bool
collect_relations(Node *node, void *arg)
{
	TaskRelations *relations = arg;
	const RangeVar *name = node != NULL && IsA(node, RangeVar) ? (RangeVar *) node : NULL;

	if (node == NULL)
		return false;
	if (target_of(node) != NULL)
		relations->written = with_relation(relations->written, target_of(node));
	if (name != NULL && (name->schemaname != NULL || !list_member(relations->local_names, makeString(name->relname))))
		relations->read = with_relation(relations->read, name);
	return raw_expression_tree_walker(node, collect_relations, arg);
}

static void
collect_from_body(TaskRelations *relations, const char *body)
{
	ListCell *cell;

	foreach(cell, raw_parser(body, RAW_PARSE_DEFAULT))
	{
		Node *statement = lfirst_node(RawStmt, cell)->stmt;

		if (!IsA(statement, SelectStmt) && target_of(statement) == NULL)
			continue;
		relations->local_names = NIL;
		(void) collect_local_names(statement, relations);
		(void) collect_relations(statement, relations);
	}
}

/*
 * Runs in a subtransaction.  Names are looked up as the task would look them up, but none of its
 * code runs.
 */
static void
collect_from_task(void *arg)
{
	TaskRelations *relations = arg;
	const char *condition = relations->task->options[TASK_CONDITION];
	SavedIdentity caller = owner_enter(relations->task->owner, relations->task->settings);
	ListCell *cell;

	foreach(cell, condition != NULL ? condition_streams(condition) : NIL)
		relations->read = with_relation(relations->read, makeRangeVarFromNameList(textToQualifiedNameList(cstring_to_text(lfirst(cell)))));
	collect_from_body(relations, relations->task->options[TASK_BODY]);
	owner_leave(caller);
}

/*
 * Add the columns "reads" and "writes".  A body that is a PL/pgSQL block raises a syntax error
 * here, which leaves only the streams of the task's condition.
 */
static void
add_relations(Row *row, const Task *task)
{
	TaskRelations relations = {task};
	ErrorData *error = attempt_subtransaction(collect_from_task, &relations);

	if (error != NULL && (error_is_interruption(error) || error_is_shortage(error)))
		ReThrowError(error);
	row_add_oids(row, list_difference_oid(relations.read, relations.written));
	row_add_oids(row, relations.written);
}

/* Add whether the task is executing, and whether and how its last finished run failed. */
static void
add_last_outcome(Row *row, const Task *task)
{
	PrivateScan *scan = task_run_scan(task->oid);
	const TaskRun *last = NULL;
	bool is_executing = false;
	bool has_failed;

	while (last == NULL && private_table_next(scan))
	{
		const TaskRun *run = task_run_from_row(&scan->row);

		is_executing |= run->state == RUN_EXECUTING;
		if (run->state > RUN_PASSED_OVER && !run_is_active(run->state))
			last = run;
	}
	has_failed = last != NULL && run_has_failed(last->state) && !run_has_expired(last->end_time);
	row_add(row, BoolGetDatum(is_executing), false);
	row_add(row, BoolGetDatum(has_failed), false);
	row_add_text(row, has_failed && has_privs_of_role(GetUserId(), last->owner) ? last->message : NULL);
	row_add_text(row, has_failed ? last->root_name : NULL);
	private_table_end(scan);
}

Datum
dt_task_facts(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	settings_require_preload();
	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, task_list(InvalidOid))
	{
		const Task *task = lfirst(cell);
		Row row = {0};

		if (!task_may_monitor(task->owner))
			continue;
		row_add_oid(&row, task->oid);
		add_relations(&row, task);
		add_last_outcome(&row, task);
		row_emit(&row, fcinfo);
	}
	return (Datum) 0;
}
