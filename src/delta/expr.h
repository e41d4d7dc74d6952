/*
 * expr.h
 *	  Expressions over the columns of operators.
 *
 * A column has an id that means the same throughout a plan, and stands in an
 * expression as a Param.  Unlike a Var, that needs no adjusting when it moves
 * into or out of a subquery.  A row's columns are always in the order of
 * their ids.  A negative id names the same column of a lookup's probe.
 */
#ifndef DT_DELTA_EXPR_H
#define DT_DELTA_EXPR_H

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "delta/program.h"

typedef Param OpColumn;

typedef struct Binding
{
	OpColumn *column;
	Expr *value;
} Binding;

typedef struct SortKey
{
	Expr *expr;
	bool descending;
	bool nulls_first;
} SortKey;

/* NOLINTBEGIN(bugprone-macro-parentheses): "id" is being declared */
#define foreach_column(id, set) \
	for (int id = bms_next_member(set, -1); (id) >= 0; (id) = bms_next_member(set, id))
/* NOLINTEND(bugprone-macro-parentheses) */

extern OpColumn *column_new(DeltaProgram *program, Oid type, int32 typmod, Oid collation);
extern OpColumn *column_like(DeltaProgram *program, const void *expr);
extern OpColumn *column_get(const DeltaProgram *program, int id);
extern TupleDesc columns_desc(const DeltaProgram *program, const Bitmapset *columns);
extern bool is_column(const void *node);
extern Bitmapset *columns_of(const void *node);
extern Bitmapset *probe_columns_of(const void *node);
extern bool uses_only(const void *node, const Bitmapset *columns);
extern Bitmapset *sort_columns(List *order);
extern Bitmapset *independent_columns(const DeltaProgram *program, const Bitmapset *columns);
extern int *column_positions(const Bitmapset *columns, const Bitmapset *among);

extern Binding *binding_new(OpColumn *column, const void *value);
extern OpColumn *bind_new_column(DeltaProgram *program, List **bindings, const void *value);
extern OpColumn *bind_once(DeltaProgram *program, List **bindings, const void *value);
extern Binding *binding_of(List *bindings, const void *value);
extern OpColumn *bind_unless_column(DeltaProgram *program, List **bindings, const void *value);
extern List *sort_by_columns(DeltaProgram *program, List *order, List **bindings);
extern Binding *binding_for(List *bindings, int id);
extern Bitmapset *bound_columns(List *bindings);
extern List *null_bindings(const DeltaProgram *program, const Bitmapset *columns);
extern List *prune_bindings(List *bindings, const Bitmapset *needed, Bitmapset **used);

/* Both go into subqueries.  A rule returns NULL to have a node's children tried. */
typedef bool (*ExprTest)(Node *node, void *arg);
typedef Node *(*ExprRule)(Node *node, int depth, void *arg);

extern bool expr_any(const void *node, ExprTest test, void *arg);
extern bool expr_contains(const void *node, NodeTag tag);
extern void *expr_rewrite(const void *node, ExprRule rule, void *arg);
extern Node *expr_rewrite_children(Node *node, int depth, ExprRule rule, void *arg);
extern void *expr_substitute(const void *node, List *bindings);
extern bool expr_is_larger(const void *expr, int nodes);
extern bool expr_is_inlinable(const void *expr);

extern Expr *expr_from_sql(const char *template, List *arguments);
extern char *placeholders(int count);
extern Expr *expr_true(void);
extern Expr *expr_null_like(const void *expr);
extern Expr *expr_null_test(const void *expr, NullTestType test);
extern Expr *expr_operator(Oid opno, const void *left, const void *right, Oid collation);
extern Expr *expr_when(const void *condition, const void *value);
extern Expr *expr_collate(const void *expr, Oid collation);
extern Expr *expr_strip_relabel(const void *expr);
extern List *expr_conjuncts(const void *condition);
extern List *conds_within(List *conds, const Bitmapset *columns, List **others);
extern Query *select_without_from(List *exprs);

#endif
