/*
 * bykey.c
 *	  Operators that recompute the groups which a change touches, and the
 *	  simplest of them: aggregates that have no running state.
 *
 * The output is stored.  It need not come out the same twice (ties, the order
 * of an array_agg, a float's last digit), so what was stored is retracted.
 */
#include "postgres.h"

#include "delta/operators/bykey.h"

/* "used" is what the output is computed from. */
void
by_key_prune(ByKey *op, const Bitmapset *used)
{
	op->op.columns = bms_union(op->op.columns, op->keys);
	op->state_table = state_table_declare(&op->op, op->op.columns, op->keys);
	op_demand(op_input(&op->op), bms_union(used, op->keys));
}

Rel *
by_key_rows(Op *op, DeltaRun *run, const RowLookup *lookup)
{
	return state_table_rows(run, ((ByKey *) op)->state_table, op->columns, lookup);
}

/* The keys of the groups that changed. */
Rel *
by_key_touched(const ByKey *op, DeltaRun *run)
{
	return rel_materialize(run, rel_distinct(run, op_changes(op_input(&op->op), run), op->keys));
}

Rel *
by_key_delta(Op *op, DeltaRun *run)
{
	ByKey *by_key = (ByKey *) op;
	Rel *touched = by_key_touched(by_key, run);

	if (touched == NULL)
		return NULL;
	return stored_output_apply(run, by_key->state_table,
							   list_make2(by_key->compute(by_key, run, lookup_groups(op_input(op), run, touched, by_key->keys)),
										  rel_negate(stored_output_groups(run, by_key->state_table, touched))));
}

void
by_key_rebuild(Op *op, DeltaRun *run)
{
	ByKey *by_key = (ByKey *) op;

	stored_output_fill(run, by_key->state_table, by_key->compute(by_key, run, op_rows(op_input(op), run, NULL)));
}

char *
by_key_describe(const Op *op)
{
	return pstrdup(bms_is_empty(((const ByKey *) op)->keys) ? "has one group, so any change recomputes all of it"
															: "recomputes each group that changed");
}
