/*
 * scope.c
 *	  Bind the Vars of one query level to expressions on columns.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "delta/translate/translate.h"

/* An ExprRule that replaces each Var of a join by what it stands for. */
static Node *
flatten_joins(Node *node, int depth, void *query)
{
	return compat_flatten_join_alias_vars(query, node);
}

static bool
has_joins(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->rtable)
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_JOIN)
			return true;
	return false;
}

QueryScope *
scope_create(DeltaProgram *program, Query *query)
{
	QueryScope *scope = palloc0(sizeof(QueryScope));

	query = copyObject(query);
	compat_flatten_group_exprs(query);
	expand_ctes(program, query);
	scope->program = program;
	scope->query = has_joins(query) ? (Query *) expr_rewrite_children((Node *) query, 0, flatten_joins, query) : query;
	scope->entries = palloc0((list_length(query->rtable) + 1) * sizeof(List *));
	return scope;
}

void
scope_define(QueryScope *scope, int rtindex, Expr *presence, List *outputs)
{
	Assert(rtindex >= 1 && rtindex <= list_length(scope->query->rtable));
	Assert(scope->entries[rtindex] == NIL);
	scope->entries[rtindex] = lcons(presence, list_copy(outputs));
}

void
scope_replace(QueryScope *scope, const void *original, const void *replacement)
{
	scope->originals = lcons((void *) original, scope->originals);
	scope->replacements = lcons((void *) replacement, scope->replacements);
}

bool
same_at_depth(const Node *node, int depth, const void *original)
{
	Node *lowered;

	if (nodeTag(node) != nodeTag(original) || IsA(node, Const))
		return false;
	if (depth == 0)
		return equal(node, original);

	/* An expression that has no Var of this level belongs to the subquery, even if it looks the same. */
	lowered = copyObject((Node *) original);
	IncrementVarSublevelsUp(lowered, depth, 0);
	return !equal(lowered, original) && equal(node, lowered);
}

/* Make an anonymous record with named fields.  Only a subquery can give them their names. */
static Expr *
named_record(List *fields, List *names)
{
	StringInfo list = makeStringInfo();

	for (int i = 0; i < list_length(fields); i++)
		sql_append(list, ", ", psprintf("$%d AS %s", i + 1, quote_identifier(strVal(list_nth(names, i)))));
	return expr_from_sql(psprintf("(SELECT \"whole row\" FROM (SELECT %s) AS \"whole row\")", list->data), fields);
}

static Expr *
typed_record(List *fields, Oid type)
{
	RowExpr *row = makeNode(RowExpr);

	row->args = fields;
	row->row_typeid = type;
	row->row_format = COERCE_EXPLICIT_CAST;
	row->location = -1;
	return (Expr *) row;
}

/* The value of a whole-row Var, which is NULL where an outer join has padded the entry. */
static Expr *
whole_row(const QueryScope *scope, const Var *var)
{
	List *entry = scope->entries[var->varno];
	List *fields = list_copy_tail(entry, 1);
	RangeTblEntry *relation = rt_fetch(var->varno, scope->query->rtable);
	Expr *row;

	if (var->vartype == RECORDOID)
		row = named_record(fields, relation->eref->colnames);
	else if (type_is_rowtype(var->vartype))
		row = typed_record(fields, getBaseType(var->vartype));
	else
		return linitial(fields);
	return IsA(linitial(entry), Const) ? row : expr_when(linitial(entry), row);
}

/* Is it the whole row of a join, rather than a ROW(), whose fields are named f1, f2 and so on? */
static bool
is_row_of_join(const Node *node)
{
	const RowExpr *row = (const RowExpr *) node;

	return IsA(node, RowExpr) && row->row_typeid == RECORDOID && row->colnames != NIL &&
		   strcmp(strVal(linitial(row->colnames)), "f1") != 0;
}

static Node *
bind_node(Node *node, int depth, void *arg)
{
	QueryScope *scope = arg;
	Var *var = (Var *) node;
	ListCell *original;
	ListCell *replacement;

	forboth(original, scope->originals, replacement, scope->replacements)
		if (same_at_depth(node, depth, lfirst(original)))
			return lfirst(replacement);
	if (is_row_of_join(node))
	{
		List *fields = (List *) expr_rewrite_children((Node *) ((RowExpr *) node)->args, depth, bind_node, arg);

		if (!expr_contains(fields, T_Var))
			return (Node *) named_record(fields, ((RowExpr *) node)->colnames);
	}
	if (!IsA(node, Var) || (int) var->varlevelsup != depth || scope->entries[var->varno] == NIL)
		return NULL;
	if (var->varattno == InvalidAttrNumber)
		return (Node *) whole_row(scope, var);
	return list_nth(scope->entries[var->varno], var->varattno);
}

void *
scope_bind(QueryScope *scope, const void *node)
{
	return expr_rewrite(node, bind_node, scope);
}
