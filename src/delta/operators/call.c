/*
 * call.c
 *	  One more column, with the answer of a kept call (see calls.h).  Linear.
 *
 *	  change(call(input)) = call(change(input))
 *
 * The input is always materialized first, so the planner cannot move the call to rows that
 * a join or a filter would have dropped.  Each change of the input is counted with the
 * host, which thus knows when no row uses an answer any more.  The operator has no state
 * table, since the host keeps the answers.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "delta/calls.h"
#include "delta/operators/operators.h"

typedef struct CallOp
{
	Op op;
	Oid function;
	List *arguments; /* each a column or a constant */
	OpColumn *result;
} CallOp;

/* Does any consumer use the result?  If not, the operator passes its input on and makes no call. */
static bool
is_needed(const CallOp *call)
{
	return bms_is_member(call->result->paramid, call->op.columns);
}

static void
call_prune(Op *op)
{
	CallOp *call = (CallOp *) op;

	op_demand(op_input(op), is_needed(call) ? bms_union(op->columns, columns_of(call->arguments)) : op->columns);
}

/* Get the arguments for the current row of a materialized input.  Returns false if any is NULL. */
static bool
read_arguments(const CallOp *call, const Rel *input, Datum *values)
{
	ListCell *cell;

	foreach(cell, call->arguments)
	{
		const Const *constant = lfirst(cell);
		int position = IsA(constant, Const) ? -1 : bms_member_index(input->columns, ((OpColumn *) lfirst(cell))->paramid);

		if (position < 0 ? constant->constisnull : input->set->nulls[position])
			return false;
		values[foreach_current_index(cell)] = position < 0 ? constant->constvalue : input->set->values[position];
	}
	return true;
}

/* Count materialized rows or changes with the host, and have it fetch the answers that are missing. */
static void
count_rows(const CallOp *call, const Rel *input)
{
	MemoryContext scratch;
	MemoryContext caller;
	Datum arguments[FUNC_MAX_ARGS];

	if (input == NULL || input->set == NULL)
		return;
	scratch = AllocSetContextCreate(CurrentMemoryContext, "counted call", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	for (rowset_rewind(input->set); rowset_next(input->set); MemoryContextReset(scratch))
		if (read_arguments(call, input, arguments))
			call_keeper->count(call->function, arguments, input->set->weight);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	call_keeper->fetch();
}

/* Copy each row of the input to "output", with the answer inserted at the result's position. */
static void
add_answered_rows(const CallOp *call, const Rel *input, RowSet *output)
{
	Datum *values = palloc(output->ncolumns * sizeof(Datum));
	bool *nulls = palloc(output->ncolumns * sizeof(bool));
	int *positions = column_positions(bms_del_member(bms_copy(call->op.columns), call->result->paramid), input->columns);
	int result = bms_member_index(call->op.columns, call->result->paramid);
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "answered call", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Datum arguments[FUNC_MAX_ARGS];

	for (rowset_rewind(input->set); rowset_next(input->set); MemoryContextReset(scratch))
	{
		for (int i = 0; i < output->ncolumns; i++)
		{
			values[i] = i == result ? (Datum) 0 : input->set->values[positions[i - (i > result)]];
			nulls[i] = i == result || input->set->nulls[positions[i - (i > result)]];
		}
		if (read_arguments(call, input, arguments))
			values[result] = call_keeper->answer(call->function, arguments, &nulls[result]);
		rowset_add(output, values, nulls, input->set->weight);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

/* Add the answers to a materialized input, and keep its weights. */
static Rel *
with_answers(const CallOp *call, DeltaRun *run, const Rel *input)
{
	RowSet *set;
	Rel *output;

	if (input == NULL)
		return NULL;
	Assert(input->set != NULL || run->mode == RUN_DRY);
	set = rel_new_set(run, call->op.columns);
	if (set != NULL)
		add_answered_rows(call, input, set);
	output = rel_from_set(run, call->op.columns, set);
	if (output != NULL && input->weight == NULL)
		output->weight = NULL;
	return output;
}

static Rel *
call_rows(Op *op, DeltaRun *run, const RowLookup *lookup)
{
	Op *input = op_input(op);

	if (!is_needed((CallOp *) op))
		return rel_select(run, op_rows(input, run, lookup), op->columns, NIL, NIL);
	return with_answers((CallOp *) op, run, lookup_fetch(input, run, lookup_for_input(lookup, input)));
}

static Rel *
call_delta(Op *op, DeltaRun *run)
{
	Rel *changes;

	if (!is_needed((CallOp *) op))
		return rel_select(run, op_delta(op_input(op), run), op->columns, NIL, NIL);
	changes = op_changes(op_input(op), run);
	count_rows((CallOp *) op, changes);
	return with_answers((CallOp *) op, run, changes);
}

static void
call_rebuild(Op *op, DeltaRun *run)
{
	if (is_needed((CallOp *) op))
		count_rows((CallOp *) op, lookup_fetch(op_input(op), run, NULL));
}

static Op *
call_push_filter(Op *op, List *conds)
{
	CallOp *call = (CallOp *) op;
	List *above;
	List *below = conds_within(conds, op_input(op)->columns, &above);

	return make_plain_filter(make_call(make_filter(op_input(op), below), call->function, call->arguments, call->result),
							 above);
}

static char *
call_describe(const Op *op)
{
	const CallOp *call = (const CallOp *) op;

	return psprintf(is_needed(call) ? "%s, once for each distinct input" : "%s, which is not needed",
					get_func_name(call->function));
}

static const OpMethods call_methods = {
	.name = "Call",
	.rule = RULE_LINEAR,
	.prune = call_prune,
	.rows = call_rows,
	.delta = call_delta,
	.rebuild = call_rebuild,
	.push_filter = call_push_filter,
	.describe = call_describe,
};

Op *
make_call(Op *input, Oid function, List *arguments, OpColumn *result)
{
	CallOp *call = op_new(input->program, &call_methods, sizeof(CallOp), list_make1(input));

	Assert(list_length(arguments) <= FUNC_MAX_ARGS);
	Assert(!bms_is_member(result->paramid, input->columns));
	call->function = function;
	call->arguments = arguments;
	call->result = result;
	call->op.columns = bms_add_member(call->op.columns, result->paramid);
	call->op.unique_keys = input->unique_keys;
	return &call->op;
}
