/*
 * expand.c
 *	  Each row joined to a query that reads no table.  Linear.
 *
 * Such a query is made of set-returning functions, VALUES and subqueries over those.  Its
 * rows depend on nothing but the input row, so
 *
 *	  change(expand(input)) = expand(change(input))
 *
 * and each row that an input row expands to has that input row's weight.
 */
#include "postgres.h"

#include "delta/operators/operators.h"

typedef struct Expand
{
	Op op;
	Query *query;
	List *outputs; /* a column for each of the query's targets */
	bool outer;	   /* a left join: keeps a row for which the query gives none */
	List *conds;   /* the conditions of that left join */
} Expand;

static void
expand_prune(Op *op)
{
	Expand *expand = (Expand *) op;

	op_demand(op_input(op), bms_union(op->columns, columns_of(list_make2(expand->query, expand->conds))));
}

/* Join rows or changes of the input to the query, as a LATERAL subquery. */
static Rel *
expand_rel(const Expand *expand, DeltaRun *run, Rel *input)
{
	StringInfo names = makeStringInfo();
	Rel lateral = {.relations = 1};
	ListCell *cell;

	if (input == NULL)
		return NULL;
	foreach(cell, expand->outputs)
		sql_append(names, ", ", sql_column(((OpColumn *) lfirst(cell))->paramid));
	lateral.from = psprintf("LATERAL %s AS %s%s", sql_subquery(run, expand->query), rel_new_alias(run),
							names->len > 0 ? psprintf("(%s)", names->data) : "");
	if (expand->outer)
		return rel_left_join(run, input, &lateral, expand->op.columns, expand->conds);
	return rel_join(run, list_make2(input, &lateral), expand->op.columns, NIL);
}

static Rel *
expand_rows(Op *op, DeltaRun *run, const RowLookup *lookup)
{
	Op *input = op_input(op);

	lookup = lookup_for_input(lookup, input);
	return expand_rel((Expand *) op, run, lookup != NULL ? lookup_fetch(input, run, lookup) : op_rows(input, run, NULL));
}

static Rel *
expand_delta(Op *op, DeltaRun *run)
{
	return expand_rel((Expand *) op, run, op_changes(op_input(op), run));
}

static Op *
expand_push_filter(Op *op, List *conds)
{
	Expand *copy = palloc(sizeof(Expand));
	List *above;
	List *below = conds_within(conds, op_input(op)->columns, &above);

	*copy = *(Expand *) op;
	copy->op.inputs = list_make1(make_filter(op_input(op), below));
	return make_plain_filter(&copy->op, above);
}

static const OpMethods expand_methods = {
	.name = "Expand",
	.rule = RULE_LINEAR,
	.prune = expand_prune,
	.rows = expand_rows,
	.delta = expand_delta,
	.push_filter = expand_push_filter,
};

Op *
make_expand(Op *input, Query *query, List *columns)
{
	Expand *expand = op_new(input->program, &expand_methods, sizeof(Expand), list_make1(input));

	expand->query = query;
	expand->outputs = columns;
	expand->op.columns = bms_add_members(expand->op.columns, columns_of(columns));
	return &expand->op;
}

Op *
make_outer_expand(Op *input, Query *query, List *columns, List *conds)
{
	Expand *expand = (Expand *) make_expand(input, query, columns);

	expand->outer = true;
	expand->conds = conds;
	return &expand->op;
}
