/*
 * lookup.c
 *	  Ask an operator for the rows that match some other rows.
 */
#include "postgres.h"

#include "delta/operator.h"

/* How many columns of a probe with NULLs get separate statements for NULL and the rest. */
#define MAX_SPLIT_COLUMNS 2

static Node *
to_probe(Node *node, int depth, void *columns)
{
	OpColumn *column;

	if (!is_column(node) || !bms_is_member(abs(((OpColumn *) node)->paramid), columns))
		return NULL;
	column = copyObject((OpColumn *) node);
	column->paramid = -abs(column->paramid);
	return (Node *) column;
}

static bool
is_lookup_cond(const Node *cond, const Op *target)
{
	SplitComparison comparison;

	if (IsA(cond, NullTest))
		return ((const NullTest *) cond)->nulltesttype == IS_NULL && !((const NullTest *) cond)->argisrow &&
			   columns_of(cond) != NULL && uses_only(cond, target->columns) &&
			   probe_columns_of(cond) == NULL;
	return comparison_split(cond, target->columns, &comparison) && columns_of(comparison.outer) == NULL;
}

/* The same probe, with those of "conds" that concern the target alone. */
RowLookup *
lookup_narrow(const RowLookup *lookup, List *conds, const Op *target)
{
	RowLookup *narrowed;
	List *kept = NIL;
	ListCell *cell;

	foreach(cell, conds)
		if (is_lookup_cond(lfirst(cell), target))
			kept = lappend(kept, lfirst(cell));
	if (kept == NIL)
		return NULL;
	narrowed = palloc(sizeof(RowLookup));
	*narrowed = *lookup;
	narrowed->conds = kept;
	return narrowed;
}

/* "conds" are on the columns of the probe and of the target, which has none in common. */
RowLookup *
lookup_create(Rel *probe, List *conds, const Op *target)
{
	RowLookup lookup = {.probe = probe};

	return lookup_narrow(&lookup, expr_rewrite(conds, to_probe, probe->columns), target);
}

static SplitComparison
split(const void *cond)
{
	SplitComparison comparison;

	if (!comparison_split(cond, columns_of(cond), &comparison))
		elog(ERROR, "a lookup has a condition that is no comparison");
	return comparison;
}

/* The side of a lookup's condition that is on the rows looked for. */
Expr *
lookup_target(const void *cond)
{
	return IsA(cond, NullTest) ? ((const NullTest *) cond)->arg : split(cond).inner;
}

bool
lookup_is_equality(const void *cond)
{
	SplitComparison comparison;

	if (IsA(cond, NullTest))
		return true;
	comparison = split(cond);
	return comparison_is_equality(&comparison);
}

/*
 * The lookup, if lookup_restrict() can apply some of it.  For any other, an
 * operator had better give all its rows as SQL, which the planner may narrow.
 */
const RowLookup *
lookup_if_applicable(const RowLookup *lookup)
{
	ListCell *cell;

	foreach(cell, lookup != NULL ? lookup->conds : NIL)
		if (lookup->single || lookup_is_equality(lfirst(cell)))
			return lookup;
	return NULL;
}

/* The part of a lookup by which one input's rows can be fetched, or NULL. */
const RowLookup *
lookup_for_input(const RowLookup *lookup, const Op *input)
{
	return lookup != NULL ? lookup_if_applicable(lookup_narrow(lookup, lookup->conds, input)) : NULL;
}

/* The probe as an item of FROM, its columns under the names that "conds" use. */
static char *
probe_item(DeltaRun *run, const RowLookup *lookup, List *conds)
{
	Bitmapset *columns = probe_columns_of(conds);
	StringInfo list = makeStringInfo();

	foreach_column(id, columns)
		sql_append(list, ", ", psprintf("%s AS %s", sql_column(id), sql_column(-id)));
	return psprintf("(SELECT %s FROM %s) AS %s", list->data, lookup->probe->from, rel_new_alias(run));
}

/*
 * Drop rows that do not match.  The planner can drive a semi-join from the
 * probe only by equalities, so other conditions count only when the probe is
 * one row and can simply be joined.
 */
Rel *
lookup_restrict(DeltaRun *run, Rel *rows, const RowLookup *lookup)
{
	List *conds = NIL;
	ListCell *cell;

	if (rows == NULL || lookup == NULL)
		return rows;
	if (lookup->single)
	{
		Rel probe = {.from = probe_item(run, lookup, lookup->conds), .relations = 1};

		return rel_join(run, list_make2(&probe, rows), rows->columns, lookup->conds);
	}
	foreach(cell, lookup->conds)
		if (lookup_is_equality(lfirst(cell)))
			conds = lappend(conds, lfirst(cell));
	if (probe_columns_of(conds) == NULL)
		return rel_filter(run, rows, conds);
	return rel_select_where(run, rows, rows->columns, NIL,
							psprintf("EXISTS (SELECT FROM %s WHERE %s)",
									 probe_item(run, lookup, conds), sql_conjunction(run, conds)));
}

Rel *
lookup_fetch(Op *op, DeltaRun *run, const RowLookup *lookup)
{
	return rel_materialize(run, lookup_restrict(run, op_rows(op, run, lookup), lookup));
}

/* The positions in "pairs" whose column is NULL in the probe's current row. */
static Bitmapset *
null_pairs(const Rel *probe, List *pairs)
{
	Bitmapset *found = NULL;
	ListCell *cell;

	foreach(cell, pairs)
		if (probe->set->nulls[bms_member_index(probe->columns, ((Binding *) lfirst(cell))->column->paramid)])
			found = bms_add_member(found, foreach_current_index(cell));
	return found;
}

static Bitmapset *
nullable_pairs(const Rel *probe, List *pairs)
{
	Bitmapset *nullable = NULL;

	if (probe->set != NULL)
		for (rowset_rewind(probe->set); rowset_next(probe->set);)
			nullable = bms_join(nullable, null_pairs(probe, pairs));
	return nullable;
}

/* The distinct ways in which the probe's rows have NULLs among "split". */
static List *
null_patterns(const Rel *probe, List *pairs, const Bitmapset *split)
{
	List *patterns = NIL;

	if (split == NULL)
		return list_make1(NULL);
	for (rowset_rewind(probe->set); rowset_next(probe->set);)
	{
		Bitmapset *pattern = bms_int_members(null_pairs(probe, pairs), split);
		bool known = false;
		ListCell *cell;

		foreach(cell, patterns)
			known |= bms_equal(lfirst(cell), pattern);
		if (known)
			bms_free(pattern);
		else
			patterns = lappend(patterns, pattern);
	}
	return patterns;
}

/* Equalities that hold for two NULLs as well.  A join can hash on them, but no index serves. */
static List *
not_distinct_conds(Expr *left, Expr *right)
{
	int level = sql_pin_settings();
	List *conds = list_make2(expr_from_sql("ARRAY[$1] = ARRAY[$2]", list_make2(left, right)),
							 expr_equals(expr_null_test(left, IS_NULL), expr_null_test(right, IS_NULL)));

	sql_unpin_settings(level);
	return conds;
}

static Rel *
lookup_pattern(Op *op, DeltaRun *run, Rel *probe, List *pairs, const Bitmapset *pattern, const Bitmapset *unsplit)
{
	RowLookup lookup = {0};
	List *probe_conds = NIL;
	ListCell *cell;

	foreach(cell, pairs)
	{
		Binding *pair = lfirst(cell);
		Expr *wanted = expr_rewrite(pair->column, to_probe, probe->columns);

		if (bms_is_member(foreach_current_index(cell), pattern))
		{
			lookup.conds = lappend(lookup.conds, expr_null_test(pair->value, IS_NULL));
			probe_conds = lappend(probe_conds, expr_null_test(pair->column, IS_NULL));
		}
		else if (bms_is_member(foreach_current_index(cell), unsplit))
			lookup.conds = list_concat(lookup.conds, not_distinct_conds(pair->value, wanted));
		else
			lookup.conds = lappend(lookup.conds, expr_equals(pair->value, wanted));
	}
	lookup.probe = rel_filter(run, probe, probe_conds);
	return lookup_restrict(run, op_rows(op, run, &lookup), &lookup);
}

/*
 * Exactly the rows that agree with some row of a materialized probe, where
 * NULL agrees with NULL.  Each pair binds a column of the probe to an
 * expression on the operator.  IS NOT DISTINCT FROM would use no index.
 */
Rel *
lookup_not_distinct(Op *op, DeltaRun *run, Rel *probe, List *pairs)
{
	Bitmapset *unsplit;
	Bitmapset *split = NULL;
	List *parts = NIL;
	ListCell *cell;

	if (probe == NULL)
		return NULL;
	if (pairs == NIL)
		return op_rows(op, run, NULL);

	unsplit = nullable_pairs(probe, pairs);
	foreach_column(position, unsplit)
		if (bms_num_members(split) < MAX_SPLIT_COLUMNS)
			split = bms_add_member(split, position);
	unsplit = bms_del_members(unsplit, split);

	foreach(cell, null_patterns(probe, pairs, split))
		parts = lappend(parts, lookup_pattern(op, run, probe, pairs, lfirst(cell), unsplit));
	return rel_union(run, parts, op->columns);
}

/* Exactly the rows of the groups whose keys the probe holds. */
Rel *
lookup_groups(Op *op, DeltaRun *run, Rel *probe, const Bitmapset *keys)
{
	List *pairs = NIL;

	foreach_column(id, keys)
	{
		OpColumn *key = column_get(run->program, id);

		pairs = lappend(pairs, binding_new(key, key));
	}
	return lookup_not_distinct(op, run, probe, pairs);
}
