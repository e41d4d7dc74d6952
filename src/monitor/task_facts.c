/*
 * task_facts.c
 *	  What lineage and health need to know of tasks, beyond their view.
 *
 * A task's body is text, so what it reads and writes is found by its syntax
 * alone.  That sees nothing inside a procedure or a PL/pgSQL block.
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

typedef struct Uses
{
	const Task *task;
	List *read;		   /* OIDs */
	List *written;	   /* OIDs */
	List *local_names; /* String: those that WITH has given in the current statement */
} Uses;

static List *
with_relation(List *relids, const RangeVar *name)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);

	return OidIsValid(relid) ? list_append_unique_oid(relids, relid) : relids;
}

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
	Uses *uses = arg;

	if (node != NULL && IsA(node, CommonTableExpr))
		uses->local_names = lappend(uses->local_names, makeString(((CommonTableExpr *) node)->ctename));
	return node != NULL && raw_expression_tree_walker(node, collect_local_names, arg);
}

static bool
collect_relations(Node *node, void *arg)
{
	Uses *uses = arg;
	const RangeVar *name = node != NULL && IsA(node, RangeVar) ? (RangeVar *) node : NULL;

	if (node == NULL)
		return false;
	if (target_of(node) != NULL)
		uses->written = with_relation(uses->written, target_of(node));
	if (name != NULL && (name->schemaname != NULL || !list_member(uses->local_names, makeString(name->relname))))
		uses->read = with_relation(uses->read, name);
	return raw_expression_tree_walker(node, collect_relations, arg);
}

static void
survey_body(Uses *uses, const char *body)
{
	ListCell *cell;

	foreach(cell, raw_parser(body, RAW_PARSE_DEFAULT))
	{
		Node *statement = lfirst_node(RawStmt, cell)->stmt;

		if (!IsA(statement, SelectStmt) && target_of(statement) == NULL)
			continue;
		uses->local_names = NIL;
		(void) collect_local_names(statement, uses);
		(void) collect_relations(statement, uses);
	}
}

/* Names are looked up as the task would.  None of its code runs. */
static void
survey_task(void *arg)
{
	Uses *uses = arg;
	const char *condition = uses->task->options[TASK_CONDITION];
	SavedIdentity caller = owner_enter(uses->task->owner, uses->task->settings);
	ListCell *cell;

	foreach(cell, condition != NULL ? condition_streams(condition) : NIL)
		uses->read = with_relation(uses->read, makeRangeVarFromNameList(textToQualifiedNameList(cstring_to_text(lfirst(cell)))));
	survey_body(uses, uses->task->options[TASK_BODY]);
	owner_leave(caller);
}

/* A block is a syntax error here, which leaves what was found before it. */
static void
add_uses(Row *row, const Task *task)
{
	Uses uses = {task};
	ErrorData *error = attempt_subtransaction(survey_task, &uses);

	if (error != NULL && (error_is_interruption(error) || error_is_shortage(error)))
		ReThrowError(error);
	row_add_oids(row, list_difference_oid(uses.read, uses.written));
	row_add_oids(row, uses.written);
}

static void
add_last_outcome(Row *row, const Task *task)
{
	PrivateScan *scan = task_run_scan(task->oid);
	const TaskRun *last = NULL;
	bool is_executing = false;
	bool has_failed;

	while (last == NULL && private_table_next(scan))
	{
		const TaskRun *run = task_run_of(&scan->row);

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
		add_uses(&row, task);
		add_last_outcome(&row, task);
		row_emit(&row, fcinfo);
	}
	return (Datum) 0;
}
