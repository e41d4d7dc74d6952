/*
 * hoist.c
 *	  Turn kept calls (see calls.h) into columns of operators, which is called
 *	  "hoisting" them.
 *
 * Each call is paid for.  So it is carried along as an expression for as long as it can
 * be, and is made only for the rows on which SQL would evaluate it.  Under CASE, COALESCE,
 * AND, OR or FILTER, a call gets a "guard": a condition that holds for the rows that reach
 * the call.  Other rows pass it NULL, for which a strict function needs no answer.
 *
 * A call that does not have one value for each row of the operator stays inline, and
 * statements then make it themselves.  An example is a call on the rows of unnest() in a
 * subquery.
 */
#include "postgres.h"

#include "optimizer/clauses.h"

#include "delta/calls.h"
#include "delta/translate/translate.h"

typedef struct Hoisting
{
	Op **op;
	Expr *guard; /* true for the rows that reach this place; NULL if all do */
	List *made;	 /* Binding for each call hoisted, so that equal calls are one */
} Hoisting;

static Node *hoist_node(Node *node, int depth, void *arg);

/* Is it the Param by which a SubLink's test refers to an output of its subquery? */
static bool
is_subquery_output(Node *node, void *arg)
{
	return IsA(node, Param) && !is_column(node);
}

/* Does this node have a value only inside the subquery in which it stands? */
static bool
needs_its_place(Node *node, void *arg)
{
	return is_subquery_output(node, NULL) || IsA(node, Var) || IsA(node, Aggref) || IsA(node, WindowFunc) ||
		   IsA(node, GroupingFunc);
}

/* Can a call's arguments be computed once for each row of the operator? */
static bool
can_hoist(List *arguments, int depth)
{
	return !expression_returns_set((Node *) arguments) && !has_kept_calls(arguments) &&
		   (depth == 0 || !expr_any(arguments, needs_its_place, NULL));
}

/* Add the operator for a call to the smallest part of *op that has its arguments, and return its column. */
static OpColumn *
add_operator(Op **op, const FuncExpr *call)
{
	DeltaProgram *program = (*op)->program;
	Bitmapset *columns = columns_of(call);
	JoinRemainder remainder = {NIL, NIL};
	Op *part = columns != NULL ? part_having(*op, columns, true, &remainder) : *op;
	OpColumn *result = column_like(program, call);
	List *bindings = NIL;
	List *arguments = NIL;
	ListCell *cell;

	foreach(cell, call->args)
		arguments = lappend(arguments, IsA(lfirst(cell), Const) ? lfirst(cell) : bind_unless_column(program, &bindings, lfirst(cell)));
	*op = rejoin(make_call(make_extension(part, bindings), call->funcid, arguments, result), &remainder);
	return result;
}

/*
 * Make the arguments NULL where the guard does not hold.  Constants after the first
 * argument need no guard.
 */
static List *
guarded_arguments(List *arguments, Expr *guard)
{
	List *guarded = NIL;
	ListCell *cell;

	foreach(cell, arguments)
	{
		bool as_it_is = guard == NULL || (IsA(lfirst(cell), Const) && guarded != NIL);

		guarded = lappend(guarded, as_it_is ? lfirst(cell) : expr_when(guard, lfirst(cell)));
	}
	return guarded;
}

static Node *
hoist_call(Hoisting *hoisting, const FuncExpr *original, int depth)
{
	FuncExpr *call = (FuncExpr *) expr_rewrite_children((Node *) original, depth, hoist_node, hoisting);
	List *arguments = guarded_arguments(kept_call_arguments(call), hoisting->guard);
	Binding *made;

	if (!can_hoist(arguments, depth))
	{
		(*hoisting->op)->program->has_inline_calls = true;
		return (Node *) call;
	}
	call->args = arguments;
	made = binding_of(hoisting->made, call);
	if (made == NULL)
	{
		made = binding_new(add_operator(hoisting->op, call), call);
		hoisting->made = lappend(hoisting->made, made);
	}
	return (Node *) made->column;
}

/* Hoist the calls in one operand, which may be NULL, under the current guard. */
static void *
hoist_within(Hoisting *hoisting, void *expr, int depth)
{
	Node *replacement = expr != NULL ? hoist_node(expr, depth, hoisting) : NULL;

	return replacement != NULL || expr == NULL ? replacement : expr_rewrite_children(expr, depth, hoist_node, hoisting);
}

/*
 * Return a guard that also requires "condition".  It is a CASE, which unlike AND does not
 * evaluate the condition for the rows that the guard has excluded.
 */
static Expr *
narrowed(Expr *guard, Expr *condition)
{
	/* In "(a, b) IN (SELECT ...)", one comparison cannot guard the next. */
	if (expr_any(condition, is_subquery_output, NULL))
		return guard;
	return guard != NULL ? expr_when(guard, condition) : condition;
}

static Node *
fill_case_test(Node *node, int depth, void *value)
{
	return IsA(node, CaseTestExpr) ? value : NULL;
}

/* The condition of a WHEN, as it would be written in a CASE with no operand. */
static Expr *
condition_of(const CaseExpr *choice, const CaseWhen *when)
{
	OpExpr *comparison;

	if (choice->arg == NULL)
		return when->expr;
	if (!IsA(when->expr, OpExpr))
		return expr_rewrite(when->expr, fill_case_test, choice->arg);
	comparison = (OpExpr *) copyObject(when->expr);
	linitial(comparison->args) = expr_rewrite(linitial(comparison->args), fill_case_test, choice->arg);
	return (Expr *) comparison;
}

static Node *
hoist_case(Hoisting *hoisting, CaseExpr *choice, int depth)
{
	ListCell *cell;

	choice->arg = hoist_within(hoisting, choice->arg, depth);
	foreach(cell, choice->args)
	{
		CaseWhen *when = lfirst(cell);
		Expr *reached = hoisting->guard;

		when->expr = hoist_within(hoisting, when->expr, depth);
		hoisting->guard = narrowed(reached, condition_of(choice, when));
		when->result = hoist_within(hoisting, when->result, depth);
		hoisting->guard = narrowed(reached, expr_from_sql("$1 IS NOT TRUE", list_make1(condition_of(choice, when))));
	}
	choice->defresult = hoist_within(hoisting, choice->defresult, depth);
	return (Node *) choice;
}

/*
 * Hoist from operands of which each is evaluated only if all before it meet a test, in
 * place.  "test" is a template on $1, or NULL for "is NULL".
 */
static void
hoist_in_turn(Hoisting *hoisting, List *operands, const char *test, int depth)
{
	ListCell *cell;

	foreach(cell, operands)
	{
		lfirst(cell) = hoist_within(hoisting, lfirst(cell), depth);
		hoisting->guard = narrowed(hoisting->guard, test != NULL ? expr_from_sql(test, list_make1(lfirst(cell)))
																 : expr_null_test(lfirst(cell), IS_NULL));
	}
}

/* SQL leaves the order of the operands of AND and OR open, so those without kept calls go first. */
static Node *
hoist_boolean(Hoisting *hoisting, BoolExpr *operation, int depth)
{
	operation->args = calls_last(operation->args);
	hoist_in_turn(hoisting, operation->args, operation->boolop == AND_EXPR ? "$1 IS NOT FALSE" : "$1 IS NOT TRUE", depth);
	return (Node *) operation;
}

/*
 * Hoist from an aggregate or a window function, whose arguments are evaluated only where
 * its FILTER holds.
 */
static void
hoist_filtered(Hoisting *hoisting, Expr **filter, List **arguments, int depth)
{
	*filter = hoist_within(hoisting, *filter, depth);
	if (*filter != NULL)
		hoisting->guard = narrowed(hoisting->guard, *filter);
	*arguments = hoist_within(hoisting, *arguments, depth);
}

/* A function in FROM must be written as a call.  If it has become a column, wrap that in a COALESCE. */
static Node *
hoist_from_item(Hoisting *hoisting, RangeTblFunction *item, int depth)
{
	item->funcexpr = hoist_within(hoisting, item->funcexpr, depth);
	if (is_column(item->funcexpr))
		item->funcexpr = (Node *) expr_from_sql("coalesce($1)", list_make1(item->funcexpr));
	return (Node *) item;
}

/*
 * Hoist from a node that evaluates only some of its operands.  Returns NULL for other
 * nodes.  Changes the guard.
 */
static Node *
hoist_conditionally(Hoisting *hoisting, Node *node, int depth)
{
	if (IsA(node, CaseExpr))
		return hoist_case(hoisting, copyObject((CaseExpr *) node), depth);
	if (is_andclause(node) || is_orclause(node))
		return hoist_boolean(hoisting, copyObject((BoolExpr *) node), depth);
	if (!IsA(node, CoalesceExpr) && !IsA(node, Aggref) && !IsA(node, WindowFunc))
		return NULL;
	node = copyObject(node);
	if (IsA(node, CoalesceExpr))
		hoist_in_turn(hoisting, ((CoalesceExpr *) node)->args, NULL, depth);
	else if (IsA(node, Aggref))
		hoist_filtered(hoisting, &((Aggref *) node)->aggfilter, &((Aggref *) node)->args, depth);
	else
		hoist_filtered(hoisting, &((WindowFunc *) node)->aggfilter, &((WindowFunc *) node)->args, depth);
	return node;
}

static Node *
hoist_node(Node *node, int depth, void *arg)
{
	Hoisting *hoisting = arg;
	Expr *guard = hoisting->guard;
	Node *hoisted;

	if (is_kept_call(node))
		return hoist_call(hoisting, (FuncExpr *) node, depth);
	if (IsA(node, RangeTblFunction))
		return hoist_from_item(hoisting, copyObject((RangeTblFunction *) node), depth);
	if (!has_kept_calls(node))
		return node;
	hoisted = hoist_conditionally(hoisting, node, depth);
	hoisting->guard = guard;
	return hoisted;
}

void *
hoist_calls(Op **op, const void *node)
{
	Hoisting hoisting = {op};

	return (*op)->program->has_calls ? expr_rewrite(node, hoist_node, &hoisting) : (void *) node;
}

Translation
hoist_outputs(Translation translation)
{
	translation.outputs = hoist_calls(&translation.op, translation.outputs);
	return translation;
}

static Node *
hoist_window_arguments(Node *node, int depth, void *op)
{
	return IsA(node, WindowFunc) && depth == 0 ? hoist_calls(op, node) : NULL;
}

List *
hoist_from_keys(Op **op, List *targets, bool before_windows)
{
	ListCell *cell;

	if (!(*op)->program->has_calls)
		return targets;
	targets = copyObject(targets);
	foreach(cell, targets)
	{
		TargetEntry *target = lfirst(cell);

		if (before_windows && contain_window_function((Node *) target->expr))
			target->expr = expr_rewrite(target->expr, hoist_window_arguments, op);
		else if (target->ressortgroupref != 0 || (!before_windows && expression_returns_set((Node *) target->expr)))
			target->expr = hoist_calls(op, target->expr);
	}
	return targets;
}

List *
calls_last(List *exprs)
{
	List *cheap = NIL;
	ListCell *cell;

	foreach(cell, exprs)
		if (!has_kept_calls(lfirst(cell)))
			cheap = lappend(cheap, lfirst(cell));
	return list_concat(cheap, list_difference_ptr(exprs, cheap));
}

Expr *
sole_call_of(const RangeTblEntry *entry)
{
	Node *function;

	if (entry->rtekind != RTE_FUNCTION || list_length(entry->functions) != 1 || entry->funcordinality)
		return NULL;
	function = linitial_node(RangeTblFunction, entry->functions)->funcexpr;
	return is_kept_call(function) && !expr_contains(function, T_SubLink) ? (Expr *) function : NULL;
}
