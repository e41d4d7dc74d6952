/*
 * binding.c
 *	  Bindings, which give a column the value of an expression.
 */
#include "postgres.h"

#include "delta/binding.h"

/* Copying larger expressions into their uses could grow a query exponentially. */
#define MAX_INLINED_NODES 100

Binding *
binding_new(OpColumn *column, const void *value)
{
	Binding *binding = palloc(sizeof(Binding));

	Assert(is_column(column) && column->paramid > 0);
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
		*used = bms_join(*used, columns_of(binding->value));
	}
	return kept;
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

bool
expr_is_inlinable(const void *expr)
{
	return !IsA(expr, RowExpr) && !expr_is_larger(expr, MAX_INLINED_NODES) && !expr_contains(expr, T_SubLink) &&
		   !expr_contains(expr, T_CollateExpr);
}
