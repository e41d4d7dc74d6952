/*
 * binding.h
 *	  Bindings, which give a column the value of an expression.
 *
 * A list of bindings is the select list of a projection.  The bind_ functions append to
 * such a list and return the column, and the caller then makes an operator that computes
 * the list.
 */
#ifndef DT_DELTA_BINDING_H
#define DT_DELTA_BINDING_H

#include "delta/expr.h"

typedef struct Binding
{
	OpColumn *column;
	Expr *value; /* an expression on other columns */
} Binding;

/* Bind an existing column.  The value gets a COLLATE if its collation is not the column's. */
extern Binding *binding_new(OpColumn *column, const void *value);

/* Make a column for the value, and append its binding to *bindings. */
extern OpColumn *bind_new_column(DeltaProgram *program, List **bindings, const void *value);

/* Return the binding whose value equals this one, or NULL. */
extern Binding *binding_of(List *bindings, const void *value);

/* As bind_new_column(), but reuse the column of an equal value that is already in *bindings. */
extern OpColumn *bind_once(DeltaProgram *program, List **bindings, const void *value);

/* As bind_once(), but return the value itself if it is a column. */
extern OpColumn *bind_unless_column(DeltaProgram *program, List **bindings, const void *value);

/* Return a copy of a list of SortKeys in which each key is a column, bound in *bindings if need be. */
extern List *sort_by_columns(DeltaProgram *program, List *order, List **bindings);

/* Return the binding of the column with this id, or NULL. */
extern Binding *binding_for(List *bindings, int id);

extern Bitmapset *bound_columns(List *bindings);

/* Bind each of the columns to NULL. */
extern List *null_bindings(const DeltaProgram *program, const Bitmapset *columns);

/*
 * Return the bindings of the "needed" columns. *used is set to the columns that must come
 * from the input: those that these bindings use, and the needed ones that have no binding.
 */
extern List *prune_bindings(List *bindings, const Bitmapset *needed, Bitmapset **used);

/* Return a copy of the node in which each bound column is replaced by its value. */
extern void *expr_substitute(const void *node, List *bindings);

/*
 * May this expression be copied into the places that use its column?  A large expression
 * or a subquery may not, for the cost.  A row constructor may not, because written out it
 * would be compared field by field, with other rules for NULL.  Nor may a COLLATE, which
 * would override the collations that it meets.
 */
extern bool expr_is_inlinable(const void *expr);

#endif
