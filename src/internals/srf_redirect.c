/*
 * srf_redirect.c
 *	  Point a query's calls of a set-returning function at a wrapper.
 *
 * This file changes the address in each call that the executor has prepared.  To
 * find the calls in a FROM clause, it repeats the layout of a struct that is private
 * to nodeFunctionscan.c.
 *
 * Why it is needed: catalog/publication_list.c has to filter what a built-in
 * function returns, and the function manager calls no hook for built-in functions.
 * A planner hook would run before SQL functions are inlined, and would cost every
 * query a walk of its tree.
 *
 * What would break it: a change in FunctionScanPerFuncState, a third kind of plan
 * node that calls set-returning functions, or an executor that prepares such calls
 * only when it first runs them.
 *
 * Test: test/t/137_other_slots.pl, which lists a publication's tables in many ways.
 */
#include "postgres.h"

#include "nodes/execnodes.h"
#include "nodes/nodeFuncs.h"

#include "internals/srf_redirect.h"

/* The layout of FunctionScanPerFuncState, an element of FunctionScanState.funcstates. */
typedef struct ScannedFunction
{
	SetExprState *call;
	TupleDesc desc;
	int ncolumns;
	Tuplestorestate *rows;
	int64 nrows;
	TupleTableSlot *slot;
} ScannedFunction;

typedef struct SrfRedirect
{
	Oid function;
	PGFunction wrapper;
} SrfRedirect;

static void
redirect_call(Node *state, const SrfRedirect *redirect)
{
	if (IsA(state, SetExprState) && ((SetExprState *) state)->func.fn_oid == redirect->function)
		((SetExprState *) state)->func.fn_addr = redirect->wrapper;
}

/* Only these two kinds of plan node call a function that returns a set. */
static bool
redirect_calls_under(PlanState *node, void *redirect)
{
	if (IsA(node, FunctionScanState))
	{
		const FunctionScanState *scan = (FunctionScanState *) node;

		for (int i = 0; i < scan->nfuncs; i++)
		{
			Node *call = (Node *) ((const ScannedFunction *) scan->funcstates)[i].call;

			/* This fails if the layout has changed. */
			Assert(call != NULL && IsA(call, SetExprState));
			redirect_call(call, redirect);
		}
	}
	else if (IsA(node, ProjectSetState))
	{
		for (int i = 0; i < ((ProjectSetState *) node)->nelems; i++)
			redirect_call(((ProjectSetState *) node)->elems[i], redirect);
	}
	return planstate_tree_walker(node, redirect_calls_under, redirect);
}

void
srf_redirect_calls(QueryDesc *query, Oid function, PGFunction wrapper)
{
	SrfRedirect redirect = {function, wrapper};

	Assert(query->planstate != NULL);
	(void) redirect_calls_under(query->planstate, &redirect);
}
