/*
 * threshold.c
 *	  The rows whose key is above, or below, a single value that moves.  Bilinear.
 *
 * That value is the "bound": the clock, or a scalar subquery.  As a join, each move of the
 * bound would retract every row and add nearly all back.  Here a move touches only the
 * "band" of rows whose keys lie between the bound before it and the bound after it.  For
 * the rows above the bound,
 *
 *	  change = (change(input) above the bound before)
 *	           - (band of new(input)), if the bound went up
 *	           + (band of new(input)), if the bound went down
 *
 * and for the rows below the bound, the bands have the opposite signs.  No row is above or
 * below NULL, so a bound that becomes NULL retracts all rows, and one that stops being
 * NULL adds them.
 *
 * A clock moves often, and forwards.  So that a tick needs neither a scan nor an index on
 * the source, the rows that are above a clock are kept in a state table.  A band that is
 * read from there is a band of old(input), and change(input) is then compared with the
 * bound after the move.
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
	Oid opno;				 /* the condition is "key opno bound" */
	Oid above;				 /* opno or its negator, whichever means > or >= */
	StateTable *state_table; /* the rows above the bound if it is a clock; else NULL */

	/* The columns of a "move", which is one row with the bound before and after its changes. */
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

/* The input's current rows for which "key opno bound" holds. */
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
		stored_output_fill(run, threshold->state_table,
						   current_rows(threshold, run, NULL, threshold->above, threshold->state_table->columns));
}

/* Rename the bound's column in "row" to "column". */
static Rel *
bound_as(const Threshold *threshold, DeltaRun *run, Rel *row, OpColumn *column)
{
	return rel_select(run, row, columns_of(column), list_make1(binding_new(column, threshold->bound)), NIL);
}

/*
 * Return the materialized move for the bound's changes.  If those are NULL, before and
 * after are the same.
 */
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
		move = rel_join(run,
						list_make2(bound_as(threshold, run, rel_removals(run, changes), threshold->before),
								   bound_as(threshold, run, rel_additions(run, changes), threshold->after)),
						columns, NIL);
	move = rel_materialize(run, move);
	if (move == NULL)
		state_table_contradicted();
	move->weight = NULL;
	return move;
}

/*
 * Return the move if it meets a condition, or else NULL.  The format's two %s stand for
 * before and after.
 */
static Rel *
move_if(const Threshold *threshold, DeltaRun *run, Rel *move, const char *format)
{
	return rel_materialize(run, rel_select_where(run, move, move->columns, NIL,
												 psprintf(format, sql_column(threshold->before->paramid),
														  sql_column(threshold->after->paramid))));
}

/*
 * Return the rows that meet conditions on the key and the move, from the state table if
 * "stored" and otherwise from the input.  A NULL move gives no rows.
 */
static Rel *
rows_where(Threshold *threshold, DeltaRun *run, Rel *move, List *conds, bool stored)
{
	Op *input = op_input(&threshold->op);
	RowLookup *lookup;
	Rel *rows;

	if (move == NULL)
		return NULL;
	Assert(!stored || threshold->state_table != NULL);
	lookup = lookup_create(move, conds, input);
	lookup->single = true;
	if (stored)
		rows = state_table_rows(run, threshold->state_table, threshold->state_table->columns, lookup);
	else
		rows = op_rows(input, run, lookup);
	return rel_materialize(run, lookup_restrict(run, rows, lookup));
}

/* The rows that are above "low" and not above "high", which are the two columns of the move. */
static Rel *
band(Threshold *threshold, DeltaRun *run, Rel *move, const OpColumn *low, const OpColumn *high, bool stored)
{
	return rows_where(threshold, run, move,
					  list_make2(compare(threshold, threshold->above, low),
								 compare(threshold, get_negator(threshold->above), high)),
					  stored);
}

/* What a move did.  It is found once, for both the output and the state table. */
typedef struct Crossing
{
	Rel *move;
	Rel *fell;	   /* rows that were above the bound and are no longer */
	Rel *rose;	   /* rows that were not above the bound and now are */
	bool from_old; /* "fell" is of the input's old rows, not its new ones */
	Rel *vanished; /* the move, if the bound became NULL */
	Rel *appeared; /* the move, if the bound was NULL and is no longer */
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

	/*
	 * A bound that went up did nothing else.  In a dry run every test of the move
	 * succeeds, and the cases that it goes on to are those that explain() advises indexes
	 * for.  A bound that goes down is worth that unless it is a clock, and a NULL bound is
	 * too rare.
	 */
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

/* The terms whose sum is the change of the rows for which "key opno bound" holds. */
static List *
change_terms(Threshold *threshold, DeltaRun *run, const Crossing *crossing, Oid opno)
{
	List *before = list_make1(compare(threshold, opno, threshold->before));
	List *after = list_make1(compare(threshold, opno, threshold->after));
	Op *input = op_input(&threshold->op);
	bool above = opno == threshold->above;

	Assert(opno == threshold->above || opno == threshold->opno);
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

/* A tick of the clock matters only if it passes a stored row, or if the clock did not move forwards. */
static bool
threshold_poll(Op *op, DeltaRun *run)
{
	Threshold *threshold = (Threshold *) op;
	Rel *changes = threshold->state_table != NULL ? recompute_peek(bound_of(threshold), run) : NULL;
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

Op *
make_threshold(Op *input, Op *bound, const SplitComparison *comparison)
{
	DeltaProgram *program = input->program;
	List *bindings = NIL;
	OpColumn *key = bind_unless_column(program, &bindings, comparison->inner);
	Threshold *threshold = op_new(program, &threshold_methods, sizeof(Threshold),
								  list_make2(make_extension(input, bindings), op_share(bound)));
	Oid opno = comparison->inner_is_left ? comparison->cond->opno : get_commutator(comparison->cond->opno);

	Assert(is_column(comparison->outer) && uses_only(comparison->outer, bound->columns));
	Assert(!OidIsValid(comparison->cond->inputcollid));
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
