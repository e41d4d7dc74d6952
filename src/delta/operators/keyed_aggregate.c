/*
 * keyed_aggregate.c
 *	  GROUP BY with aggregates that have no running state.  By key.
 *
 * Each group that a change touches is aggregated again from all of its rows, by the rule
 * in bykey.c.  This works for any aggregate.
 */
#include "postgres.h"

#include "delta/operators/bykey.h"

typedef struct KeyedAggregate
{
	ByKey base;
	List *aggregates; /* Binding to an Aggref */
} KeyedAggregate;

static void
keyed_aggregate_prune(Op *op)
{
	KeyedAggregate *aggregate = (KeyedAggregate *) op;
	Bitmapset *used;

	aggregate->aggregates = prune_bindings(aggregate->aggregates, op->columns, &used);
	by_key_prune(&aggregate->base, used);
}

/* HAVING drops the row that GROUP BY () would give for an empty input. */
static Rel *
keyed_aggregate_compute(const ByKey *op, DeltaRun *run, Rel *rows)
{
	if (rows == NULL)
		return NULL;
	Assert(rows->weight == NULL);
	return rel_from_sql(run, op->op.columns,
						psprintf("SELECT %s FROM %s GROUP BY %s HAVING count(*) > 0",
								 rel_select_list(run, op->op.columns, ((const KeyedAggregate *) op)->aggregates, NULL),
								 rows->from, bms_is_empty(op->keys) ? "()" : sql_columns(op->keys)),
						rows->relations);
}

static const OpMethods keyed_aggregate_methods = {
	.name = "Aggregate",
	.rule = RULE_BY_KEY,
	.prune = keyed_aggregate_prune,
	.rows = by_key_rows,
	.delta = by_key_delta,
	.rebuild = by_key_rebuild,
	.describe = by_key_describe,
};

Op *
make_keyed_aggregate(Op *input, const Bitmapset *keys, List *aggregates)
{
	KeyedAggregate *aggregate = op_new(input->program, &keyed_aggregate_methods, sizeof(KeyedAggregate), list_make1(input));
	Op *op = &aggregate->base.op;

	aggregate->base.keys = bms_copy(keys);
	aggregate->base.compute = keyed_aggregate_compute;
	aggregate->aggregates = aggregates;
	op->columns = bms_union(keys, bound_columns(aggregates));
	op->unique_keys = unique_by_group(input->program, keys);
	return op;
}
