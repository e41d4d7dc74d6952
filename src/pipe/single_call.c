/*
 * single_call.c
 *	  Refuse a query that would call a function of a pipe once for each column.
 *
 * The parser expands (f()).* into one call for each column of the result.  For
 * append_rows() that would load the batch several times.
 */
#include "postgres.h"

#include "fmgr.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "utils/lsyscache.h"

PG_FUNCTION_INFO_V1(dt_require_single_call);

typedef struct CallSearch
{
	Oid function;
	List *calls; /* the calls of the function, found so far, from which a field is selected */
} CallSearch;

/* Are fields selected from two equal calls of the function? */
static bool
find_repeated_call(Node *node, CallSearch *search)
{
	if (node == NULL)
		return false;
	if (IsA(node, FieldSelect))
	{
		Expr *call = ((FieldSelect *) node)->arg;

		if (IsA(call, FuncExpr) && ((FuncExpr *) call)->funcid == search->function)
		{
			if (list_member(search->calls, call))
				return true;
			search->calls = lappend(search->calls, call);
		}
	}

	/* The walker passes over a subquery, which is checked when it is planned. */
	return expression_tree_walker(node, find_repeated_call, search);
}

/* A planner support function, which PostgreSQL calls for each call in a query that it plans. */
Datum
dt_require_single_call(PG_FUNCTION_ARGS)
{
	const SupportRequestSimplify *request = (SupportRequestSimplify *) PG_GETARG_POINTER(0);
	CallSearch search = {0};

	if (!IsA(request, SupportRequestSimplify) || request->root == NULL || request->root->parse == NULL)
		PG_RETURN_POINTER(NULL);
	search.function = request->fcall->funcid;
	if (find_repeated_call((Node *) request->root->parse->targetList, &search) ||
		find_repeated_call((Node *) request->root->parse->returningList, &search))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("%s() would be called once for each column that is selected", get_func_name(search.function)),
				 errhint("Write SELECT * FROM dynamic_tables.%s(...).", get_func_name(search.function))));
	PG_RETURN_POINTER(NULL);
}
