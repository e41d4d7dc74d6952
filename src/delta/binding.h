/*
 * binding.h
 *	  Bindings, which give a column the value of an expression.
 */
#ifndef DT_DELTA_BINDING_H
#define DT_DELTA_BINDING_H

#include "delta/expr.h"

typedef struct Binding
{
	OpColumn *column;
	Expr *value;
} Binding;

extern Binding *binding_new(OpColumn *column, const void *value);
extern OpColumn *bind_new_column(DeltaProgram *program, List **bindings, const void *value);
extern Binding *binding_of(List *bindings, const void *value);
extern OpColumn *bind_once(DeltaProgram *program, List **bindings, const void *value);
extern OpColumn *bind_unless_column(DeltaProgram *program, List **bindings, const void *value);
extern List *sort_by_columns(DeltaProgram *program, List *order, List **bindings);
extern Binding *binding_for(List *bindings, int id);
extern Bitmapset *bound_columns(List *bindings);
extern List *null_bindings(const DeltaProgram *program, const Bitmapset *columns);
extern List *prune_bindings(List *bindings, const Bitmapset *needed, Bitmapset **used);
extern void *expr_substitute(const void *node, List *bindings);
extern bool expr_is_inlinable(const void *expr);

#endif
