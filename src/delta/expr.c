/*
 * expr.c
 *	  Expressions over the columns of operators.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parser.h"
#include "utils/lsyscache.h"

#include "delta/expr.h"

/* Copying larger expressions into their uses could grow a query exponentially. */
#define MAX_INLINED_NODES 100

typedef struct ExprSearch
{
	ExprTest test;
	void *arg;
} ExprSearch;

typedef struct ExprRewrite
{
	ExprRule rule;
	void *arg;
	int depth;
} ExprRewrite;

static Param *
make_param(ParamKind kind, int id, Oid type, int32 typmod, Oid collation)
{
	Param *param = makeNode(Param);

	param->paramkind = kind;
	param->paramid = id;
	param->paramtype = type;
	param->paramtypmod = typmod;
	param->paramcollid = collation;
	param->location = -1;
	return param;
}

OpColumn *
column_new(DeltaProgram *program, Oid type, int32 typmod, Oid collation)
{
	OpColumn *column = make_param(PARAM_EXTERN, list_length(program->columns) + 1,
								  type, typmod, collation);

	program->columns = lappend(program->columns, column);
	program->origins = lappend(program->origins, NULL);
	program->determinants = lappend_int(program->determinants, 0);
	return column;
}

OpColumn *
column_like(DeltaProgram *program, const void *expr)
{
	return column_new(program, exprType(expr), exprTypmod(expr), exprCollation(expr));
}

OpColumn *
column_get(const DeltaProgram *program, int id)
{
	return list_nth(program->columns, id - 1);
}

TupleDesc
columns_desc(const DeltaProgram *program, const Bitmapset *columns)
{
	TupleDesc desc = CreateTemplateTupleDesc(bms_num_members(columns));
	AttrNumber position = 0;

	foreach_column(id, columns)
	{
		OpColumn *column = column_get(program, id);

		position++;
		TupleDescInitEntry(desc, position, psprintf("c%d", position), column->paramtype, -1, 0);
		if (OidIsValid(column->paramcollid))
			TupleDescInitEntryCollation(desc, position, column->paramcollid);
	}
	return desc;
}

bool
is_column(const void *node)
{
	return IsA(node, Param) && ((const Param *) node)->paramkind == PARAM_EXTERN;
}

static bool
collect_column(Node *node, void *columns)
{
	if (is_column(node) && ((OpColumn *) node)->paramid > 0)
		*(Bitmapset **) columns = bms_add_member(*(Bitmapset **) columns, ((OpColumn *) node)->paramid);
	return false;
}

static bool
collect_probe_column(Node *node, void *columns)
{
	if (is_column(node) && ((OpColumn *) node)->paramid < 0)
		*(Bitmapset **) columns = bms_add_member(*(Bitmapset **) columns, -((OpColumn *) node)->paramid);
	return false;
}

Bitmapset *
columns_of(const void *node)
{
	Bitmapset *columns = NULL;

	expr_any(node, collect_column, &columns);
	return columns;
}

Bitmapset *
probe_columns_of(const void *node)
{
	Bitmapset *columns = NULL;

	expr_any(node, collect_probe_column, &columns);
	return columns;
}

bool
uses_only(const void *node, const Bitmapset *columns)
{
	return bms_is_subset(columns_of(node), columns);
}

Bitmapset *
sort_columns(List *order)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, order)
		expr_any(((SortKey *) lfirst(cell))->expr, collect_column, &columns);
	return columns;
}

/* The set, less the columns of a domain whose image it also has. */
Bitmapset *
independent_columns(const DeltaProgram *program, const Bitmapset *columns)
{
	Bitmapset *independent = NULL;

	foreach_column(id, columns)
		if (!bms_is_member(list_nth_int(program->determinants, id - 1), columns))
			independent = bms_add_member(independent, id);
	return independent;
}

/* Where each of "columns" lies in a row of "among". */
int *
column_positions(const Bitmapset *columns, const Bitmapset *among)
{
	int *positions = palloc(bms_num_members(columns) * sizeof(int));
	int count = 0;

	if (!bms_is_subset(columns, among))
		elog(ERROR, "an operator's input lacks a column");
	foreach_column(id, columns)
		positions[count++] = bms_member_index((Bitmapset *) among, id);
	return positions;
}

Binding *
binding_new(OpColumn *column, const void *value)
{
	Binding *binding = palloc(sizeof(Binding));

	binding->column = column;
	binding->value = expr_collate(value, column->paramcollid);
	return binding;
}

OpColumn *
bind_new_column(DeltaProgram *program, List **bindings, const void *value)
{
	OpColumn *column = column_like(program, value);

	*bindings = lappend(*bindings, binding_new(column, value));
	return column;
}

/* The binding that has this value, or NULL. */
Binding *
binding_of(List *bindings, const void *value)
{
	ListCell *cell;

	foreach(cell, bindings)
		if (equal(((Binding *) lfirst(cell))->value, value))
			return lfirst(cell);
	return NULL;
}

OpColumn *
bind_once(DeltaProgram *program, List **bindings, const void *value)
{
	Binding *known = binding_of(*bindings, value);

	return known != NULL ? known->column : bind_new_column(program, bindings, value);
}

OpColumn *
bind_unless_column(DeltaProgram *program, List **bindings, const void *value)
{
	return is_column(value) ? (OpColumn *) value : bind_once(program, bindings, value);
}

/* The same order, with each key bound to a column. */
List *
sort_by_columns(DeltaProgram *program, List *order, List **bindings)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, order)
	{
		SortKey *key = palloc(sizeof(SortKey));

		*key = *(SortKey *) lfirst(cell);
		key->expr = (Expr *) bind_unless_column(program, bindings, key->expr);
		keys = lappend(keys, key);
	}
	return keys;
}

Binding *
binding_for(List *bindings, int id)
{
	ListCell *cell;

	foreach(cell, bindings)
	{
		Binding *binding = lfirst(cell);

		if (binding->column->paramid == id)
			return binding;
	}
	return NULL;
}

Bitmapset *
bound_columns(List *bindings)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, bindings)
		columns = bms_add_member(columns, ((Binding *) lfirst(cell))->column->paramid);
	return columns;
}

List *
null_bindings(const DeltaProgram *program, const Bitmapset *columns)
{
	List *bindings = NIL;

	foreach_column(id, columns)
	{
		OpColumn *column = column_get(program, id);

		bindings = lappend(bindings, binding_new(column, expr_null_like(column)));
	}
	return bindings;
}

/* The bindings of needed columns.  "used" gets the columns that must come from the input. */
List *
prune_bindings(List *bindings, const Bitmapset *needed, Bitmapset **used)
{
	List *kept = NIL;
	ListCell *cell;

	*used = bms_difference(needed, bound_columns(bindings));
	foreach(cell, bindings)
	{
		Binding *binding = lfirst(cell);

		if (!bms_is_member(binding->column->paramid, needed))
			continue;
		kept = lappend(kept, binding);
		expr_any(binding->value, collect_column, used);
	}
	return kept;
}

static bool
search_walker(Node *node, ExprSearch *search)
{
	if (node == NULL)
		return false;
	if (search->test(node, search->arg))
		return true;
	if (IsA(node, RangeTblEntry))
		return range_table_entry_walker((RangeTblEntry *) node, search_walker, search,
										QTW_IGNORE_JOINALIASES);
	if (IsA(node, Query))
	{
		Query *query = (Query *) node;

		return search_walker((Node *) query->rtable, search) ||
			   query_tree_walker(query, search_walker, search, QTW_IGNORE_RANGE_TABLE);
	}
	return expression_tree_walker(node, search_walker, search);
}

bool
expr_any(const void *node, ExprTest test, void *arg)
{
	ExprSearch search = {test, arg};

	return search_walker((Node *) node, &search);
}

static bool
has_tag(Node *node, void *tag)
{
	return nodeTag(node) == *(NodeTag *) tag;
}

bool
expr_contains(const void *node, NodeTag tag)
{
	return expr_any(node, has_tag, &tag);
}

static Node *
rewrite_mutator(Node *node, ExprRewrite *rewrite)
{
	Node *replacement;

	if (node == NULL)
		return NULL;
	CHECK_FOR_INTERRUPTS();
	replacement = rewrite->rule(node, rewrite->depth, rewrite->arg);
	if (replacement != NULL)
		return replacement;
	return expr_rewrite_children(node, rewrite->depth, rewrite->rule, rewrite->arg);
}

Node *
expr_rewrite_children(Node *node, int depth, ExprRule rule, void *arg)
{
	ExprRewrite rewrite = {rule, arg, depth + IsA(node, Query)};

	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, rewrite_mutator, &rewrite, 0);
	if (IsA(node, RangeTblEntry))
		return linitial(range_table_mutator(list_make1(node), rewrite_mutator, &rewrite, 0));
	return expression_tree_mutator(node, rewrite_mutator, &rewrite);
}

void *
expr_rewrite(const void *node, ExprRule rule, void *arg)
{
	ExprRewrite rewrite = {rule, arg, 0};

	return rewrite_mutator((Node *) node, &rewrite);
}

static Node *
substitute_column(Node *node, int depth, void *bindings)
{
	Binding *binding = is_column(node) ? binding_for(bindings, ((OpColumn *) node)->paramid) : NULL;

	return binding != NULL ? (Node *) binding->value : NULL;
}

void *
expr_substitute(const void *node, List *bindings)
{
	return expr_rewrite(node, substitute_column, bindings);
}

static bool
exhausts(Node *node, void *budget)
{
	return --*(int *) budget < 0;
}

bool
expr_is_larger(const void *expr, int nodes)
{
	return expr_any(expr, exhausts, &nodes);
}

/*
 * May a column's expression stand in for it?  A row constructor may not:
 * written out, it would be compared field by field, with other rules for NULL.
 * Nor may a COLLATE, which would override the collations that it meets.
 */
bool
expr_is_inlinable(const void *expr)
{
	return !IsA(expr, RowExpr) && !expr_is_larger(expr, MAX_INLINED_NODES) && !expr_contains(expr, T_SubLink) &&
		   !expr_contains(expr, T_CollateExpr);
}

static Node *
make_placeholder(ParseState *pstate, ParamRef *reference)
{
	Node *argument = list_nth(pstate->p_ref_hook_state, reference->number - 1);

	return (Node *) make_param(PARAM_EXEC, reference->number - 1, exprType(argument),
							   exprTypmod(argument), exprCollation(argument));
}

static Node *
fill_placeholder(Node *node, int depth, void *arguments)
{
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC)
		return list_nth(arguments, ((Param *) node)->paramid);
	return NULL;
}

/* Parse an expression of our own, in which $n stands for an argument. */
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

/* "$1, $2, ..." */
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

/* Tests the value itself, where IS NULL would test a row's fields. */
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

/* "value" where the condition holds, else NULL.  It is evaluated only there. */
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

/* The operands of nested ANDs or lists, less any that is just TRUE. */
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

/* The conditions that use only "columns".  "others" gets the rest. */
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
