/*
 * rel.c
 *	  Intermediate results: SQL that is yet to run, or rows that it gave.
 *
 * Every statement returns its columns in the order of their ids, and then a weight named
 * w.  No column is in two items of one FROM clause, so column names need no qualifier.  In
 * a dry run, "?" stands in for SQL that nobody will read.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "delta/operator.h"
#include "delta/rel.h"
#include "delta/statement.h"

/* See rel_select_where(). */
#define MAX_SPREAD 1000

char *
rel_new_alias(DeltaRun *run)
{
	return psprintf("r%d_%d", run->current->number, ++run->names);
}

/* Count one more Rel of a dry run, and refuse a query that needs too many, or one that is too large. */
static void
check_budget(DeltaRun *run, int relations)
{
	CHECK_FOR_INTERRUPTS();
	if (run->mode != RUN_DRY)
		return;
	if (++run->statements > MAX_DRY_RUN_STATEMENTS)
		refuse(run->program, "the query is too complex: maintaining it could take more than %d steps",
			   MAX_DRY_RUN_STATEMENTS);
	if (relations > MAX_STATEMENT_RELATIONS)
		refuse(run->program, "the query is too complex: one step would read more than %d relations",
			   MAX_STATEMENT_RELATIONS);
}

static Rel *
make_rel(DeltaRun *run, const Bitmapset *columns, const char *select, bool weighted, int relations)
{
	Rel *rel = palloc0(sizeof(Rel));
	char *alias = rel_new_alias(run);

	check_budget(run, relations);
	rel->columns = bms_copy(columns);
	rel->select = run->mode == RUN_DRY ? "?" : select;
	rel->from = psprintf("(%s) AS %s", rel->select, alias);
	rel->weight = weighted ? psprintf("%s.w", alias) : NULL;
	rel->relations = relations;
	return rel;
}

Rel *
rel_from_sql(DeltaRun *run, const Bitmapset *columns, const char *select, int relations)
{
	return make_rel(run, columns, select, false, relations);
}

char *
rel_select_list(DeltaRun *run, const Bitmapset *columns, List *bindings, const char *weight)
{
	StringInfo list = makeStringInfo();

	if (run->mode == RUN_DRY)
		return list->data;
	foreach_column(id, columns)
	{
		Binding *binding = binding_for(bindings, id);

		if (binding != NULL)
			appendStringInfo(list, "%s AS ", sql_expr(run, binding->value));
		appendStringInfo(list, "%s, ", sql_column(id));
	}
	appendStringInfo(list, "%s AS w", weight != NULL ? weight : "1::bigint");
	return list->data;
}

Rel *
rel_unit(DeltaRun *run)
{
	return rel_from_sql(run, NULL, psprintf("SELECT %s", rel_select_list(run, NULL, NIL, NULL)), 1);
}

RowSet *
rel_new_set(DeltaRun *run, const Bitmapset *columns)
{
	return run->mode == RUN_DRY ? NULL : rowset_create(columns_desc(run->program, columns));
}

Rel *
rel_from_set(DeltaRun *run, const Bitmapset *columns, RowSet *set)
{
	Rel *rel;
	char *alias;

	Assert((set == NULL) == (run->mode == RUN_DRY));
	Assert(set == NULL || set->ncolumns == bms_num_members(columns));
	if (set != NULL && set->count == 0)
	{
		rowset_free(set);
		return NULL;
	}
	check_budget(run, 1);
	alias = rel_new_alias(run);
	rel = palloc0(sizeof(Rel));
	rel->columns = bms_copy(columns);
	rel->set = set;
	rel->relations = 1;
	rel->weight = psprintf("%s.w", alias);
	rel->from = "?";
	if (set == NULL)
		return rel;

	/*
	 * Plans are cached by the statement's text.  So the text shows the set's columns, and
	 * its size as a power of 8, and a set of another layout or magnitude gets another
	 * plan.
	 */
	rel->name = psprintf("%s_%d", alias, pg_leftmost_one_pos64(set->count) / 3);
	rel->from = psprintf("%s AS %s(%s%sw)", rel->name, alias, sql_columns(columns),
						 bms_is_empty(columns) ? "" : ", ");
	statement_name_set(run, rel->name, set);
	run->scratch = lappend(run->scratch, rel);
	return rel;
}

static bool
count_reference(Node *node, void *count)
{
	*(int64 *) count += is_column(node);
	return false;
}

/* The greatest number of references to columns in any one of the bindings, and at least 1. */
static int64
spread_of(List *bindings)
{
	int64 most = 1;
	ListCell *cell;

	foreach(cell, bindings)
	{
		int64 count = 0;

		expr_any(((Binding *) lfirst(cell))->value, count_reference, &count);
		most = Max(most, count);
	}
	return most;
}

/*
 * When the planner flattens a subquery, it copies the subquery's expressions into their
 * uses, so a stack of projections could grow exponentially.  Past MAX_SPREAD, OFFSET 0
 * keeps the planner from flattening.
 */
Rel *
rel_select_where(DeltaRun *run, Rel *input, const Bitmapset *columns, List *bindings, const char *where)
{
	int64 spread;
	Rel *rel;

	if (input == NULL)
		return NULL;
	spread = Max(input->spread, 1) * spread_of(bindings);
	rel = make_rel(run, columns,
				   psprintf("SELECT %s FROM %s%s%s", rel_select_list(run, columns, bindings, input->weight),
							input->from, sql_clause("WHERE", where), spread > MAX_SPREAD ? " OFFSET 0" : ""),
				   input->weight != NULL, input->relations);
	rel->spread = spread > MAX_SPREAD ? 1 : spread;
	return rel;
}

Rel *
rel_select(DeltaRun *run, Rel *input, const Bitmapset *columns, List *bindings, List *conds)
{
	if (input == NULL || (bindings == NIL && conds == NIL && bms_equal(columns, input->columns)))
		return input;
	return rel_select_where(run, input, columns, bindings, sql_conjunction(run, conds));
}

Rel *
rel_filter(DeltaRun *run, Rel *input, List *conds)
{
	return input == NULL ? NULL : rel_select(run, input, input->columns, NIL, conds);
}

Rel *
rel_pad(DeltaRun *run, Rel *input, const Bitmapset *columns)
{
	if (input == NULL)
		return NULL;
	return rel_select(run, input, columns,
					  null_bindings(run->program, bms_difference(columns, input->columns)), NIL);
}

Rel *
rel_negate(Rel *input)
{
	Rel *rel;

	if (input == NULL)
		return NULL;
	rel = palloc0(sizeof(Rel));
	rel->columns = input->columns;
	rel->from = input->from;
	rel->relations = input->relations;
	rel->weight = psprintf("(-%s)", input->weight != NULL ? input->weight : "1::bigint");
	return rel;
}

Rel *
rel_additions(DeltaRun *run, Rel *input)
{
	if (input == NULL)
		return NULL;
	Assert(input->weight != NULL);
	return rel_from_sql(run, input->columns,
						psprintf("SELECT %s FROM %s, generate_series(1, %s)",
								 rel_select_list(run, input->columns, NIL, NULL), input->from, input->weight),
						input->relations + 1);
}

Rel *
rel_removals(DeltaRun *run, Rel *input)
{
	if (input == NULL || (input->set != NULL && !input->set->has_removals))
		return NULL;
	Assert(input->weight != NULL);
	return rel_select_where(run, input, input->columns, NIL, psprintf("%s < 0", input->weight));
}

Rel *
rel_distinct(DeltaRun *run, Rel *input, const Bitmapset *columns)
{
	if (input == NULL)
		return NULL;
	return rel_from_sql(run, columns,
						psprintf("SELECT DISTINCT %s FROM %s", rel_select_list(run, columns, NIL, NULL), input->from),
						input->relations);
}

Rel *
rel_join(DeltaRun *run, List *inputs, const Bitmapset *columns, List *conds)
{
	StringInfo from = makeStringInfo();
	StringInfo weight = makeStringInfo();
	Rel product = {0};
	ListCell *cell;

	foreach(cell, inputs)
	{
		Rel *input = lfirst(cell);

		if (input == NULL)
			return NULL;
		sql_append(from, ", ", input->from);
		if (input->weight != NULL)
			sql_append(weight, " * ", input->weight);
		product.relations += input->relations;
		product.spread = Max(product.spread, input->spread);
	}
	product.from = from->data;
	product.weight = weight->len > 0 ? weight->data : NULL;
	return rel_select_where(run, &product, columns, NIL, sql_conjunction(run, conds));
}

Rel *
rel_left_join(DeltaRun *run, Rel *left, Rel *right, const Bitmapset *columns, List *conds)
{
	Rel joined = {0};

	if (left == NULL || right == NULL)
		return rel_pad(run, left, columns);
	Assert(right->weight == NULL);
	joined.from = psprintf("%s LEFT JOIN %s ON %s", left->from, right->from,
						   conds != NIL ? sql_conjunction(run, conds) : "true");
	joined.weight = left->weight;
	joined.spread = Max(left->spread, right->spread);
	joined.relations = left->relations + right->relations;
	return rel_select_where(run, &joined, columns, NIL, "");
}

/* Write a statement that returns these columns of the input, and a weight. */
static const char *
select_of(DeltaRun *run, Rel *input, const Bitmapset *columns)
{
	if (input->select != NULL && bms_equal(columns, input->columns))
		return input->select;
	return rel_select_where(run, input, columns, NIL, "")->select;
}

static List *
without_empty(List *rels)
{
	List *kept = NIL;
	ListCell *cell;

	foreach(cell, rels)
		if (lfirst(cell) != NULL)
			kept = lappend(kept, lfirst(cell));
	return kept;
}

Rel *
rel_union(DeltaRun *run, List *inputs, const Bitmapset *columns)
{
	StringInfo select = makeStringInfo();
	bool weighted = false;
	int relations = 0;
	ListCell *cell;

	inputs = without_empty(inputs);
	if (list_length(inputs) <= 1)
		return inputs == NIL ? NULL : rel_select(run, linitial(inputs), columns, NIL, NIL);
	foreach(cell, inputs)
	{
		Rel *input = lfirst(cell);

		sql_append(select, " UNION ALL ", psprintf("(%s)", select_of(run, input, columns)));
		weighted |= input->weight != NULL;
		relations += input->relations;
	}
	return make_rel(run, columns, select->data, weighted, relations);
}

void
rel_append_to(DeltaRun *run, Rel *input, const Bitmapset *columns, RowSet *set)
{
	if (input == NULL || run->mode == RUN_DRY)
		return;
	Assert(set->ncolumns == bms_num_members(columns));
	if (input->set != NULL)
		rowset_add_columns(set, input->set, column_positions(columns, input->columns));
	else
		statement_run_sql(run, select_of(run, input, columns), set);
}

Rel *
rel_materialize(DeltaRun *run, Rel *input)
{
	RowSet *set;
	Rel *rel;

	if (input == NULL || input->set != NULL)
		return input;
	set = rel_new_set(run, input->columns);
	rel_append_to(run, input, input->columns, set);
	rel = rel_from_set(run, input->columns, set);
	if (rel != NULL && input->weight == NULL)
		rel->weight = NULL;
	return rel;
}

Rel *
rel_sum(DeltaRun *run, List *terms, const Bitmapset *columns)
{
	RowSet *set;
	Rel *rel;
	ListCell *cell;

	terms = without_empty(terms);
	if (terms == NIL)
		return NULL;
	rel = linitial(terms);
	if (list_length(terms) == 1 && rel->consolidated && bms_equal(rel->columns, columns))
		return rel;

	set = rel_new_set(run, columns);
	foreach(cell, terms)
		rel_append_to(run, lfirst(cell), columns, set);
	return rel_from_changes(run, columns, set);
}

Rel *
rel_from_changes(DeltaRun *run, const Bitmapset *columns, RowSet *set)
{
	Rel *rel = rel_from_set(run, columns, set != NULL && set->has_removals ? rowset_consolidate(set) : set);

	if (rel != NULL)
		rel->consolidated = true;
	return rel;
}

void
rel_keep(DeltaRun *run, Rel *rel)
{
	if (!list_member_ptr(run->scratch, rel))
		return;
	run->scratch = list_delete_ptr(run->scratch, rel);
	run->kept = lappend(run->kept, rel);
}

void
rel_release(DeltaRun *run, List **rels)
{
	ListCell *cell;

	Assert(rels == &run->scratch || rels == &run->kept);
	foreach(cell, *rels)
	{
		Rel *rel = lfirst(cell);

		unregister_ENR(run->environment, rel->name);
		rowset_free(rel->set);
	}
	*rels = NIL;
}
