/*
 * condition.c
 *	  Parse and check the condition of an expectation, and turn it into the text that is stored.
 *
 * A count of violations is kept by evaluating the condition on each row when the row is inserted,
 * and again when it is deleted.  So a condition must give the same answer both times, and may
 * depend on nothing but the row.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "delta/expr.h"
#include "delta/check_query.h"
#include "expectation/condition.h"
#include "util/attempt.h"
#include "util/text_settings.h"

/* Stored text calls the whole row by this name, so that the table can be renamed. */
#define ROW_ALIAS "this_row"

static void
refuse_condition(const char *cause)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("an expectation must depend on nothing but one row of its table"),
			 errdetail("Its condition %s.", cause),
			 errhint("Compute that as a column of a dynamic table, and put the expectation on the column.")));
}

static bool
has_clauses(const SelectStmt *select)
{
	return select->distinctClause != NIL || select->fromClause != NIL || select->whereClause != NULL ||
		   select->groupClause != NIL || select->havingClause != NULL || select->windowClause != NIL ||
		   select->sortClause != NIL || select->limitCount != NULL || select->limitOffset != NULL ||
		   select->lockingClause != NIL;
}

/* A walker of raw parse trees.  A subquery is refused here so that the error speaks of an expectation. */
static bool
has_subquery(Node *node, void *arg)
{
	return node != NULL && (IsA(node, SubLink) || raw_expression_tree_walker(node, has_subquery, arg));
}

/* The raw parse tree of a text, which must be one expression without a subquery. */
static Node *
parse_raw(const char *text)
{
	const SelectStmt *select = castNode(SelectStmt, linitial_node(RawStmt, raw_parser(text, RAW_PARSE_PLPGSQL_EXPR))->stmt);
	const ResTarget *target = list_length(select->targetList) == 1 ? linitial(select->targetList) : NULL;

	if (target == NULL || target->name != NULL || has_clauses(select))
		ereport(ERROR, (errcode(ERRCODE_SYNTAX_ERROR), errmsg("the condition of an expectation must be one expression")));
	if (has_subquery(target->val, NULL))
		refuse_condition("has a subquery");
	return target->val;
}

/*
 * Refuse a volatile function, and a user's function that is not immutable.  The delta engine can
 * store the results of some such functions, but a count cannot.
 */
static bool
check_function(Oid function, void *arg)
{
	char volatility = func_volatile(function);

	if (volatility == PROVOLATILE_VOLATILE || (function >= FirstNormalObjectId && volatility != PROVOLATILE_IMMUTABLE))
		refuse_condition(psprintf("calls the function %s, which is not immutable", format_procedure(function)));
	return false;
}

static bool
check_node(Node *node, void *arg)
{
	if (IsA(node, Aggref) || IsA(node, GroupingFunc) || IsA(node, WindowFunc))
		refuse_condition("calls an aggregate or a window function");
	if (reads_clock(node))
		refuse_condition("reads the clock");
	if (IsA(node, Var) && ((Var *) node)->varattno < 0)
		refuse_condition("reads a system column");
	return check_functions_in_node(node, check_function, arg);
}

/* Raise an error if a parsed condition depends on anything but its row. */
static void
check_condition(Node *condition)
{
	Query *query = makeNode(Query);

	expr_any(condition, check_node, NULL);
	query->targetList = list_make1(makeTargetEntry((Expr *) condition, 1, NULL, false));
	if (check_query_is_incremental(query).unrepeatable)
		refuse_condition("reads the state of the session or the server");
}

/* Parse and check a condition in which the table goes by "alias", or if that is NULL, by its own name. */
static Node *
parse_as(Relation table, Alias *alias, const char *text)
{
	ErrorContextCallback context = {error_context_stack, error_locate_in, (void *) text};
	ParseState *state = make_parsestate(NULL);
	Node *condition;

	Assert(InSecurityRestrictedOperation());

	state->p_sourcetext = text;
	addNSItemToQuery(state, addRangeTableEntryForRelation(state, table, AccessShareLock, alias, false, true),
					 false, true, true);

	/* A select list allows any expression, which leaves the refusals to check_condition(). */
	error_context_stack = &context;
	condition = coerce_to_boolean(state, transformExpr(state, parse_raw(text), EXPR_KIND_SELECT_TARGET), "an expectation");
	assign_expr_collations(state, condition);
	error_context_stack = context.previous;

	free_parsestate(state);
	check_condition(condition);
	return condition;
}

Node *
expectation_parse(Relation table, const char *text)
{
	return parse_as(table, NULL, text);
}

char *
expectation_to_stored(Oid relid, Node *condition)
{
	int level = text_settings_pin(PIN_FOR_CONDITION);
	char *text = deparse_expression(condition, deparse_context_for(ROW_ALIAS, relid), false, false);

	text_settings_unpin(level);
	return text;
}

Node *
expectation_from_stored(Relation table, const char *text)
{
	int level = text_settings_pin(PIN_FOR_CONDITION);
	Node *condition = parse_as(table, makeAlias(ROW_ALIAS, NIL), text);

	text_settings_unpin(level);
	return condition;
}
