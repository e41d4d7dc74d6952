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

#include "delta/column.h"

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
