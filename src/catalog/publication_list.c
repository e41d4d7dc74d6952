/*
 * publication_list.c
 *	  Leave unpublished tables out of the list of a publication's tables.
 *
 * A subscriber asks the publisher for that list, and fails if it lacks a table
 * in it.  Every way to ask ends in the function pg_get_publication_tables().
 *
 * No hook can change what a built-in function returns.  So once the executor
 * has prepared a call of it, we point that call at a wrapper.  That is
 * unsupported, but it comes after views and inlined functions are expanded,
 * covers cached plans, and costs other queries nothing.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"

#include "catalog/publication_list.h"
#include "catalog/unpublished.h"

/* The layout of an element of FunctionScanState.funcstates, which no header gives. */
typedef struct ScannedFunction
{
	SetExprState *call;
	TupleDesc desc;
	int ncolumns;
	Tuplestorestate *rows;
	int64 nrows;
	TupleTableSlot *slot;
} ScannedFunction;

/* How many calls of the function the executor has prepared in this process. */
static uint64 calls_prepared;

/* The function returns one row at each call. */
static Datum
next_published_table(PG_FUNCTION_ARGS)
{
	for (;;)
	{
		Datum row = pg_get_publication_tables(fcinfo);
		bool is_null;

		if (((ReturnSetInfo *) fcinfo->resultinfo)->isDone != ExprMultipleResult ||
			!unpublished_is_marked(DatumGetObjectId(GetAttributeByName(DatumGetHeapTupleHeader(row), "relid", &is_null))))
			return row;
		CHECK_FOR_INTERRUPTS();
	}
}

static void
redirect_call(Node *state)
{
	if (IsA(state, SetExprState) && ((SetExprState *) state)->func.fn_oid == F_PG_GET_PUBLICATION_TABLES)
		((SetExprState *) state)->func.fn_addr = next_published_table;
}

/* A function that returns a set is called by one of these two nodes. */
static bool
redirect_calls(PlanState *node, void *context)
{
	if (IsA(node, FunctionScanState))
	{
		const FunctionScanState *scan = (FunctionScanState *) node;

		for (int i = 0; i < scan->nfuncs; i++)
			redirect_call((Node *) ((const ScannedFunction *) scan->funcstates)[i].call);
	}
	else if (IsA(node, ProjectSetState))
	{
		for (int i = 0; i < ((ProjectSetState *) node)->nelems; i++)
			redirect_call(((ProjectSetState *) node)->elems[i]);
	}
	return planstate_tree_walker(node, redirect_calls, context);
}

void
publication_list_note_function(Oid function)
{
	if (function == F_PG_GET_PUBLICATION_TABLES)
		calls_prepared++;
}

uint64
publication_list_before_start(void)
{
	return calls_prepared;
}

void
publication_list_after_start(QueryDesc *query, uint64 calls_before)
{
	if (calls_prepared != calls_before)
		(void) redirect_calls(query->planstate, NULL);
}
