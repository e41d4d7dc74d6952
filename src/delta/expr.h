/*
 * expr.h
 *	  Build expressions and lists of conditions over the columns of operators.
 *
 * Throughout the engine, "conds" is a list of Boolean expressions that must all hold.
 * These functions share their arguments with their result rather than copy them.
 */
#ifndef DT_DELTA_EXPR_H
#define DT_DELTA_EXPR_H

#include "nodes/makefuncs.h"

#include "delta/column.h"

/*
 * Parse an expression of the engine's own, in which $n stands for the n-th of "arguments".
 * The caller must have pinned the settings, as they are throughout translation (see
 * sqltext.h).
 */
extern Expr *expr_from_sql(const char *template, List *arguments);

/* Return the text "$1, $2, ..." up to "count", for a template of expr_from_sql(). */
extern char *placeholders(int count);

extern Expr *expr_true(void);

/* A NULL of the expression's type and collation. */
extern Expr *expr_null_like(const void *expr);

/* Test whether the value itself is NULL.  SQL's IS NULL would test the fields of a row instead. */
extern Expr *expr_null_test(const void *expr, NullTestType test);

/* Apply a binary operator that returns boolean, under the given input collation. */
extern Expr *expr_operator(Oid opno, const void *left, const void *right, Oid collation);

/* CASE WHEN condition THEN value END.  The value is evaluated only where the condition holds. */
extern Expr *expr_when(const void *condition, const void *value);

/* Add a COLLATE, unless the expression has that collation already or cannot have one. */
extern Expr *expr_collate(const void *expr, Oid collation);

extern Expr *expr_strip_relabel(const void *expr);

/* Flatten nested ANDs and Lists into a list of conditions, leaving out the constant TRUE. */
extern List *expr_conjuncts(const void *condition);

/* Return the conditions that use only "columns", and set *others to the remaining conditions. */
extern List *conds_within(List *conds, const Bitmapset *columns, List **others);

/* A SELECT of these expressions that has no FROM clause. */
extern Query *select_without_from(List *exprs);

#endif
