/*
 * bykey.c
 *	  Operators that recompute the groups which a change touches.  By key.
 *
 * With "touched" for the groups in which the input has a change,
 *
 *	  change = compute(touched groups of new(input)) - (touched groups of the stored output)
 *
 * The output is kept in a state table, from which consumers also read it.  Computing a
 * group twice need not give the same rows: ties, the order in an array_agg() and a float's
 * last digit can differ.  That is why the stored rows are retracted, rather than those
 * computed from the old input.
 */
#include "postgres.h"

#include "delta/operators/bykey.h"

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
