/*
 * operator.c
 *	  What all operators have in common.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "delta/operator.h"

void *
op_new(DeltaProgram *program, const OpMethods *methods, Size size, List *inputs)
{
	Op *op = palloc0(size);
	ListCell *cell;

	op->methods = methods;
	op->program = program;
	op->inputs = inputs;
	foreach(cell, inputs)
		op->columns = bms_add_members(op->columns, ((Op *) lfirst(cell))->columns);
	return op;
}

Op *
op_share(Op *op)
{
	op->shared = true;
	return op;
}

/* Ask an input for those of "columns" that it has. */
void
op_demand(Op *input, const Bitmapset *columns)
{
	input->demanded = bms_add_members(input->demanded, bms_intersect(columns, input->columns));
}

void
op_demand_all_inputs(Op *op, const Bitmapset *columns)
{
	ListCell *cell;

	foreach(cell, op->inputs)
		op_demand(lfirst(cell), columns);
}

bool
op_is_unique_on(const Op *op, const Bitmapset *columns)
{
	ListCell *cell;

	foreach(cell, op->unique_keys)
		if (bms_is_subset(lfirst(cell), columns))
			return true;
	return false;
}

/* The unique keys of an operator that has one row for each group. */
List *
unique_by_group(const DeltaProgram *program, const Bitmapset *keys)
{
	return list_make1(independent_columns(program, keys));
}

Rel *
op_rows(Op *op, DeltaRun *run, const RowLookup *lookup)
{
	check_stack_depth();
	return op->methods->rows(op, run, lookup);
}

/* An input's changes, perhaps as SQL for a linear operator to build on. */
Rel *
op_delta(Op *op, DeltaRun *run)
{
	return run->deltas[op->number];
}

/* An input's changes, worked out and consolidated. */
Rel *
op_changes(Op *op, DeltaRun *run)
{
	Rel *changes = rel_sum(run, list_make1(run->deltas[op->number]), op->columns);

	rel_keep(run, changes);
	run->deltas[op->number] = changes;
	return changes;
}

static void
number_operators(Op *op)
{
	DeltaProgram *program = op->program;
	ListCell *cell;

	if (op->number > 0)
		return;
	check_stack_depth();
	foreach(cell, op->inputs)
		number_operators(lfirst(cell));
	program->operators = lappend(program->operators, op);
	op->number = list_length(program->operators);
	if (op->number > MAX_OPERATORS)
		refuse(program, "the query is too complex: it needs more than %d operators", MAX_OPERATORS);
}

/* Order the operators that the root needs, and cut each to the columns that are used. */
void
operators_prepare(DeltaProgram *program)
{
	number_operators(program->root);
	op_demand(program->root, program->root->columns);
	for (int i = list_length(program->operators) - 1; i >= 0; i--)
	{
		Op *op = list_nth(program->operators, i);

		op->columns = op->demanded;
		op->methods->prune(op);
	}
}
