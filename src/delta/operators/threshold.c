/*
 * threshold.c
 *	  Rows whose key is above, or below, a single value that moves: the clock,
 *	  or a scalar subquery.
 *
 * As a join, a move would retract every row and add nearly all back.  Here it
 * touches only the band of keys between the old value and the new.
 *
 * A clock moves often, and forwards.  So that a tick needs neither a scan nor
 * an index on the source, the rows that it has yet to pass are stored.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "delta/operators/operators.h"
#include "delta/stored_output.h"

typedef struct Threshold
{
	Op op;
	OpColumn *key;
	OpColumn *bound;
	Oid opno;				 /* key operator bound */
	Oid above;				 /* that, or its negation: whichever means > or >= */
	StateTable *state_table; /* rows above a clock; otherwise NULL */

	/* The columns of a move's one row. */
	OpColumn *before;
	OpColumn *after;
} Threshold;

static Op *
bound_of(const Threshold *threshold)
{
	return lsecond(threshold->op.inputs);
}

static void
threshold_prune(Op *op)
{
	Threshold *threshold = (Threshold *) op;
	Bitmapset *columns = bms_add_member(bms_copy(op->columns), threshold->key->paramid);

	op_demand(op_input(op), columns);
	op_demand(bound_of(threshold), columns_of(threshold->bound));
	if (op_is_clock(bound_of(threshold)))
		threshold->state_table = state_table_declare(op, columns, NULL);
}

static Expr *
compare(const Threshold *threshold, Oid opno, const OpColumn *bound)
{
	return expr_operator(opno, threshold->key, bound, InvalidOid);
}

static Rel *
current_rows(Threshold *threshold, DeltaRun *run, const RowLookup *lookup, Oid opno, const Bitmapset *columns)
{
	return rel_join(run, list_make2(op_rows(op_input(&threshold->op), run, lookup), op_rows(bound_of(threshold), run, NULL)),
					columns, list_make1(compare(threshold, opno, threshold->bound)));
}

static Rel *
threshold_rows(Op *op, DeltaRun *run, const RowLookup *lookup)
{
	Threshold *threshold = (Threshold *) op;

	return current_rows(threshold, run, lookup, threshold->opno, op->columns);
}

static void
threshold_rebuild(Op *op, DeltaRun *run)
{
	Threshold *threshold = (Threshold *) op;

	if (threshold->state_table != NULL)
		stored_output_fill(run, threshold->state_table, current_rows(threshold, run, NULL, threshold->above, threshold->state_table->columns));
}

static Rel *
bound_as(const Threshold *threshold, DeltaRun *run, Rel *row, OpColumn *column)
{
	return rel_select(run, row, columns_of(column), list_make1(binding_new(column, threshold->bound)), NIL);
}

/* One row with the bound before and after its changes, which may be none. */
static Rel *
find_move(Threshold *threshold, DeltaRun *run, Rel *changes)
{
	Bitmapset *columns = columns_of(list_make2(threshold->before, threshold->after));
	Rel *move;

	if (changes == NULL)
		move = rel_select(run, op_rows(bound_of(threshold), run, NULL), columns,
						  list_make2(binding_new(threshold->before, threshold->bound),
									 binding_new(threshold->after, threshold->bound)),
						  NIL);
	else
		move = rel_join(run, list_make2(bound_as(threshold, run, rel_removals(run, changes), threshold->before), bound_as(threshold, run, rel_additions(run, changes), threshold->after)),
						columns, NIL);
	move = rel_materialize(run, move);
	if (move == NULL)
		state_table_contradicted();
	move->weight = NULL;
	return move;
}

/* The move, if it meets a condition on $1 (before) and $2 (after). */
static Rel *
move_if(const Threshold *threshold, DeltaRun *run, Rel *move, const char *format)
{
	return rel_materialize(run, rel_select_where(run, move, move->columns, NIL,
												 psprintf(format, sql_column(threshold->before->paramid),
														  sql_column(threshold->after->paramid))));
}

/* Rows of the input, or else of the store, that meet conditions on the move. */
static Rel *
rows_where(Threshold *threshold, DeltaRun *run, Rel *move, List *conds, bool stored)
{
	Op *input = op_input(&threshold->op);
	RowLookup *lookup;

	if (move == NULL)
		return NULL;
	lookup = lookup_create(move, conds, input);
	lookup->single = true;
	return rel_materialize(run, lookup_restrict(run, stored ? state_table_rows(run, threshold->state_table, threshold->state_table->columns, lookup) : op_rows(input, run, lookup),
												lookup));
}

static Rel *
band(Threshold *threshold, DeltaRun *run, Rel *move, const OpColumn *low, const OpColumn *high, bool stored)
{
	return rows_where(threshold, run, move,
					  list_make2(compare(threshold, threshold->above, low),
								 compare(threshold, get_negator(threshold->above), high)),
					  stored);
}

/* What a move did, found once for both the output and the store. */
typedef struct Crossing
{
	Rel *move;
	Rel *fell;	   /* rows that were above the bound and are no longer */
	Rel *rose;	   /* the reverse */
	bool from_old; /* these are of the input's old rows, not its new */
	Rel *vanished; /* the move, if the bound became NULL */
	Rel *appeared; /* the move, if it was NULL */
} Crossing;

static Crossing
find_crossing(Threshold *threshold, DeltaRun *run)
{
	Rel *changes = op_changes(bound_of(threshold), run);
	Crossing crossing = {.move = find_move(threshold, run, changes)};
	Rel *up;

	if (changes == NULL)
		return crossing;
	up = move_if(threshold, run, crossing.move, "%s < %s");
	crossing.from_old = up != NULL && threshold->state_table != NULL;
	crossing.fell = band(threshold, run, up, threshold->before, threshold->after, crossing.from_old);

	/* The rest is too rare to be worth advice, unless the bound is no clock and may fall. */
	if (up != NULL && (run->mode != RUN_DRY || threshold->state_table != NULL))
		return crossing;
	crossing.rose = band(threshold, run, move_if(threshold, run, crossing.move, "%s > %s"),
						 threshold->after, threshold->before, false);
	if (run->mode == RUN_DRY)
		return crossing;
	crossing.vanished = move_if(threshold, run, crossing.move, "%s IS NOT NULL AND %s IS NULL");
	crossing.appeared = move_if(threshold, run, crossing.move, "%s IS NULL AND %s IS NOT NULL");
	return crossing;
}

/* The terms of the change in the rows where "key operator bound". */
static List *
change_terms(Threshold *threshold, DeltaRun *run, const Crossing *crossing, Oid opno)
{
	List *before = list_make1(compare(threshold, opno, threshold->before));
	List *after = list_make1(compare(threshold, opno, threshold->after));
	Op *input = op_input(&threshold->op);
	bool above = opno == threshold->above;

	return list_make5(rel_join(run, list_make2(op_changes(input, run), crossing->move), input->columns,
							   crossing->from_old ? after : before),
					  above ? rel_negate(crossing->fell) : crossing->fell,
					  above ? crossing->rose : rel_negate(crossing->rose),
					  rel_negate(rows_where(threshold, run, crossing->vanished, before, false)),
					  rows_where(threshold, run, crossing->appeared, after, false));
}

static Rel *
threshold_delta(Op *op, DeltaRun *run)
{
	Threshold *threshold = (Threshold *) op;
	Crossing crossing;

	if (op_changes(op_input(op), run) == NULL && op_changes(bound_of(threshold), run) == NULL)
		return NULL;
	crossing = find_crossing(threshold, run);
	if (threshold->state_table != NULL)
	{
		Rel *changes = stored_output_apply(run, threshold->state_table, change_terms(threshold, run, &crossing, threshold->above));

		if (threshold->opno == threshold->above)
			return rel_sum(run, list_make1(changes), op->columns);
	}
	return rel_sum(run, change_terms(threshold, run, &crossing, threshold->opno), op->columns);
}

/* A tick that passes no row is not worth a write. */
static bool
threshold_poll(Op *op, DeltaRun *run)
{
	Threshold *threshold = (Threshold *) op;
	Rel *changes = threshold->state_table != NULL ? clock_peek(bound_of(threshold), run) : NULL;
	Rel *up;

	if (changes == NULL)
		return false;
	up = move_if(threshold, run, find_move(threshold, run, changes), "%s < %s");
	return up == NULL || band(threshold, run, up, threshold->before, threshold->after, true) != NULL;
}

static Op *
threshold_push_filter(Op *op, List *conds)
{
	Threshold *copy = palloc(sizeof(Threshold));

	*copy = *(Threshold *) op;
	copy->op.inputs = list_make2(make_filter(op_input(op), conds), bound_of(copy));
	return &copy->op;
}

static const OpMethods threshold_methods = {
	.name = "Threshold",
	.rule = RULE_BILINEAR,
	.prune = threshold_prune,
	.rows = threshold_rows,
	.delta = threshold_delta,
	.rebuild = threshold_rebuild,
	.poll = threshold_poll,
	.push_filter = threshold_push_filter,
};

/*
 * "bound" has exactly one row, and the comparison's outer side is a column of
 * it.  The operator is a built-in <, <=, >= or > that needs no collation.
 */
Op *
make_threshold(Op *input, Op *bound, const SplitComparison *comparison)
{
	DeltaProgram *program = input->program;
	List *bindings = NIL;
	OpColumn *key = bind_unless_column(program, &bindings, comparison->inner);
	Threshold *threshold = op_new(program, &threshold_methods, sizeof(Threshold),
								  list_make2(make_extension(input, bindings), op_share(bound)));
	Oid opno = comparison->inner_is_left ? comparison->cond->opno : get_commutator(comparison->cond->opno);

	threshold->op.columns = bms_copy(input->columns);
	threshold->op.unique_keys = input->unique_keys;
	threshold->key = key;
	threshold->bound = (OpColumn *) comparison->outer;
	threshold->opno = opno;
	threshold->above = operator_relationship(opno, key->paramtype) > REL_EQUAL ? opno : get_negator(opno);
	threshold->before = column_like(program, threshold->bound);
	threshold->after = column_like(program, threshold->bound);
	if (op_is_clock(bound))
		clock_leave_polling_to_consumer(bound);
	return &threshold->op;
}
