/*
 * calls.c
 *	  Recognize the calls whose answers the host keeps, and run statements that
 *	  make such calls outside any operator.
 */
#include "postgres.h"

#include "access/transam.h"
#include "optimizer/optimizer.h"
#include "utils/syscache.h"

#include "delta/calls.h"
#include "delta/expr.h"

const CallKeeper *call_keeper;

/* One attempt at a statement that has inline calls. */
typedef struct CallRound
{
	StatementRunner runner;
	DeltaRun *run;
	const char *text;
	Query *query;
	RowSet *rows; /* what this attempt has returned */
} CallRound;

bool
is_kept_function(Oid function)
{
	return function >= FirstNormalObjectId && call_keeper != NULL && call_keeper->keeps(function);
}

bool
is_kept_call(const Node *node)
{
	return IsA(node, FuncExpr) && is_kept_function(((const FuncExpr *) node)->funcid);
}

static bool
test_for_call(Node *node, void *arg)
{
	return is_kept_call(node);
}

bool
has_kept_calls(const void *node)
{
	return expr_any(node, test_for_call, NULL);
}

List *
kept_call_arguments(const FuncExpr *call)
{
	HeapTuple function = SearchSysCache1(PROCOID, ObjectIdGetDatum(call->funcid));
	List *arguments;

	if (!HeapTupleIsValid(function))
		elog(ERROR, "cache lookup failed for function %u", call->funcid);
	arguments = expand_function_arguments(call->args, false, call->funcresulttype, function);
	ReleaseSysCache(function);
	return arguments;
}

static bool
collect_call(Node *node, void *calls)
{
	if (is_kept_call(node))
	{
		FuncExpr *call = copyObject((FuncExpr *) node);

		call->args = kept_call_arguments(call);
		*(List **) calls = lappend(*(List **) calls, call);
	}
	return false;
}

List *
kept_calls_of(const DeltaPlan *plan)
{
	List *calls = NIL;

	if (plan->program->has_calls)
		expr_any(plan->program->query, collect_call, &calls);
	return calls;
}

static void
run_round(void *arg)
{
	const CallRound *round = arg;

	round->runner(round->run, round->text, round->query, round->rows);
}

void
run_with_kept_calls(StatementRunner runner, DeltaRun *run, const char *text, Query *query, RowSet *into)
{
	CallRound round = {runner, run, text, query};
	TupleDesc columns;
	bool complete = false;

	if (!run->program->has_calls || (query != NULL ? !has_kept_calls(query) : !run->program->has_inline_calls))
	{
		runner(run, text, query, into);
		return;
	}

	Assert(call_keeper != NULL);
	columns = CreateTemplateTupleDesc(into->ncolumns);
	for (int i = 1; i <= into->ncolumns; i++)
		TupleDescCopyEntry(columns, i, into->desc, i);
	for (int number = 0; !complete; number++)
	{
		round.rows = rowset_create(columns);
		complete = call_keeper->dry_run(run_round, &round, number);
		if (complete)
			rowset_add_columns(into, round.rows, NULL);
		rowset_free(round.rows);
	}
}
