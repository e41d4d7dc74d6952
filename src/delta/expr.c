/*
 * expr.c
 *	  Build expressions and lists of conditions over the columns of operators.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parser.h"
#include "utils/lsyscache.h"

#include "delta/expr.h"

/*
 * The parser's hook for $n.  It gives a Param of the argument's type, which
 * fill_placeholder() replaces once parse analysis is over, so that the analysis cannot
 * alter the arguments.
 */
static Node *
make_placeholder(ParseState *pstate, ParamRef *reference)
{
	Node *argument = list_nth(pstate->p_ref_hook_state, reference->number - 1);

	return (Node *) param_new(PARAM_EXEC, reference->number - 1, exprType(argument),
							  exprTypmod(argument), exprCollation(argument));
}

static Node *
fill_placeholder(Node *node, int depth, void *arguments)
{
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC)
		return list_nth(arguments, ((Param *) node)->paramid);
	return NULL;
}

Expr *
expr_from_sql(const char *template, List *arguments)
{
	RawStmt *raw = linitial(raw_parser(template, RAW_PARSE_PLPGSQL_EXPR));
	ResTarget *target = linitial(castNode(SelectStmt, raw->stmt)->targetList);
	ParseState *pstate = make_parsestate(NULL);
	Node *expr;

	pstate->p_paramref_hook = make_placeholder;
	pstate->p_ref_hook_state = arguments;
	expr = transformExpr(pstate, target->val, EXPR_KIND_SELECT_TARGET);
	assign_expr_collations(pstate, expr);
	free_parsestate(pstate);
	return expr_rewrite(expr, fill_placeholder, arguments);
}

char *
placeholders(int count)
{
	StringInfoData text;

	initStringInfo(&text);
	for (int i = 1; i <= count; i++)
		appendStringInfo(&text, "%s$%d", i > 1 ? ", " : "", i);
	return text.data;
}

Expr *
expr_true(void)
{
	return (Expr *) makeBoolConst(true, false);
}

Expr *
expr_null_like(const void *expr)
{
	return (Expr *) makeNullConst(exprType(expr), -1, exprCollation(expr));
}

Expr *
expr_null_test(const void *expr, NullTestType test)
{
	NullTest *node = makeNode(NullTest);

	node->arg = (Expr *) expr;
	node->nulltesttype = test;
	node->location = -1;
	return (Expr *) node;
}

Expr *
expr_operator(Oid opno, const void *left, const void *right, Oid collation)
{
	return make_opclause(opno, BOOLOID, false, (Expr *) left, (Expr *) right,
						 InvalidOid, collation);
}

Expr *
expr_when(const void *condition, const void *value)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	when->expr = (Expr *) condition;
	when->result = (Expr *) value;
	choice->casetype = exprType(value);
	choice->casecollid = exprCollation(value);
	choice->args = list_make1(when);
	choice->defresult = (Expr *) makeNullConst(choice->casetype, -1, get_typcollation(choice->casetype));
	choice->location = when->location = -1;
	return (Expr *) choice;
}

Expr *
expr_collate(const void *expr, Oid collation)
{
	CollateExpr *node;

	if (!OidIsValid(collation) || exprCollation(expr) == collation ||
		!type_is_collatable(exprType(expr)))
		return (Expr *) expr;
	node = makeNode(CollateExpr);
	node->arg = (Expr *) expr;
	node->collOid = collation;
	node->location = -1;
	return (Expr *) node;
}

Expr *
expr_strip_relabel(const void *expr)
{
	while (IsA(expr, RelabelType))
		expr = ((const RelabelType *) expr)->arg;
	return (Expr *) expr;
}

List *
expr_conjuncts(const void *condition)
{
	List *conjuncts = NIL;
	ListCell *cell;

	if (condition == NULL || equal(condition, expr_true()))
		return NIL;
	if (is_andclause(condition))
		return expr_conjuncts(((const BoolExpr *) condition)->args);
	if (!IsA(condition, List))
		return list_make1((Node *) condition);
	check_stack_depth();
	foreach(cell, (const List *) condition)
		conjuncts = list_concat(conjuncts, expr_conjuncts(lfirst(cell)));
	return conjuncts;
}

List *
conds_within(List *conds, const Bitmapset *columns, List **others)
{
	List *within = NIL;
	ListCell *cell;

	*others = NIL;
	foreach(cell, conds)
	{
		if (uses_only(lfirst(cell), columns))
			within = lappend(within, lfirst(cell));
		else
			*others = lappend(*others, lfirst(cell));
	}
	return within;
}

Query *
select_without_from(List *exprs)
{
	Query *query = makeNode(Query);
	ListCell *cell;

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(NIL, NULL);
	query->hasTargetSRFs = expression_returns_set((Node *) exprs);
	foreach(cell, exprs)
	{
		int position = foreach_current_index(cell) + 1;

		query->targetList = lappend(query->targetList,
									makeTargetEntry(lfirst(cell), position, psprintf("c%d", position), false));
	}
	return query;
}
