/*
 * inputs_changes.c
 *	  Summarize and read the changes that the inputs of a refresh have had since the last one.
 */
#include "postgres.h"

#include "access/table.h"
#include "optimizer/plancat.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "refresh/inputs.h"
#include "refresh/status.h"
#include "source/partitions.h"

/* Adds a member's rows to a source's changes. */
typedef struct RowCopier
{
	RowSet *rows; /* NULL to stop at the first */
	int weight;
	int ncolumns;
	const AttrNumber *columns;
	Datum *values;
	bool *nulls;
	bool found;
} RowCopier;

static void
locate_end(Input *input, const Instant *instant)
{
	if (input->is_dynamic)
	{
		TableStatus status = status_read(input->relid, GetActiveSnapshot());

		input->to.epoch = status.epoch;
		input->to.batch = status.next_batch;
	}
	else
	{
		input->to.epoch = instant->epoch;
		input->to.cut = instant->cut;
	}
}

static const char *
describe(const char *predicate, const Input *input)
{
	const char *name = get_rel_name(input->relid);

	return name != NULL ? psprintf("\"%s\" %s", name, predicate) : psprintf("a dropped partition or child %s", predicate);
}

static double
estimate_rows(const Input *input)
{
	Relation table = table_open(input->relid, AccessShareLock);
	BlockNumber pages;
	double rows;
	double visible;

	estimate_rel_size(table, NULL, &pages, &rows, &visible);
	table_close(table, NoLock);
	return rows;
}

double
inputs_estimate_rows(const Inputs *inputs)
{
	double total = 0;
	ListCell *cell;

	foreach(cell, inputs->all)
		total += estimate_rows(lfirst(cell));
	return total;
}

/* No other transaction can write a table that this one created, so without a write of its own there is no change. */
static bool
is_unchanged_without_log(const Input *input)
{
	return input->is_new && !input->written && input->from != NULL && input->from->filenode == input->to.filenode;
}

static void
survey_input(InputsSummary *result, Input *input)
{
	const LogOffset *from = input->from;
	bool connected = from != NULL && from->epoch == input->to.epoch && from->epoch != 0;

	input->survey = changelog_summarize(connected ? from : NULL, &input->to);
	result->changes += input->survey.changes;
	result->more_follows |= input->survey.more_follows;

	/* In the transaction that creates the extension, there is no log yet. */
	if (input->to.epoch == 0 && is_unchanged_without_log(input))
		return;

	if (input->role == INPUT_ARRIVED)
		result->changes += (int64) estimate_rows(input);
	else if (from == NULL)
		result->broken = describe("was not tracked until now", input);
	else if (from->epoch == 0)
		result->broken = describe("was last read before change capture was ready", input);
	else if (from->dropped == BACKLOG_TOO_OLD)
		result->broken = describe("had changes that waited longer than dynamic_tables.log_retention, and were dropped", input);
	else if (from->dropped == BACKLOG_TOO_LARGE)
		result->broken = describe("had a backlog that outgrew dynamic_tables.max_backlog, and was dropped", input);
	else if (from->dropped != BACKLOG_KEPT)
		result->unlogged = "a large share of the sources' rows has changed";
	else if (input->survey.unreadable)
		result->broken = describe("has changes that were logged in an unknown format", input);
	else if (!connected || input->survey.lost)
		result->broken = describe("has changes that are missing from the log", input);
	else if (input->written)
		result->unlogged = describe("was written by the refreshing transaction", input);
	else if (input->survey.truncators != NIL)
		result->unlogged = describe("was truncated", input);
	else if (from->filenode != input->to.filenode)
		result->broken = describe("was rewritten", input);
}

InputsSummary
inputs_summarize(Inputs *inputs, const Instant *instant)
{
	InputsSummary result = {0};
	ListCell *cell;

	foreach(cell, list_concat_copy(inputs->all, inputs->left))
	{
		locate_end(lfirst(cell), instant);
		survey_input(&result, lfirst(cell));
	}
	return result;
}

bool
inputs_stood_still(const Inputs *before, const Instant *earlier, const Inputs *inputs, const Instant *later)
{
	ListCell *old_cell;
	ListCell *new_cell;

	if (before->membership != inputs->membership)
		return false;
	forboth(old_cell, before->all, new_cell, inputs->all)
	{
		const Input *old = lfirst(old_cell);
		const Input *input = lfirst(new_cell);
		LogOffset from = {.batch = input->from != NULL ? input->from->batch : 0, .cut = earlier->cut};
		LogOffset to = {.source = input->relid, .cut = later->cut};

		if (!input->is_dynamic && (later->epoch == 0 || old->to.filenode != input->to.filenode ||
								   changelog_summarize(&from, &to).changes > 0))
			return false;
	}
	return true;
}

static void
copy_logged_changes(const Input *input, const DeltaSource *source, RowCopier *copier)
{
	Oid *types = palloc(copier->ncolumns * sizeof(Oid));
	const LogChange *change;
	LogReader *reader;
	int column = -1;

	for (int i = 0; (column = bms_next_member(source->columns, column)) >= 0; i++)
		types[i] = get_atttype(source->relid, (AttrNumber) column);
	reader = changelog_open(input->from, &input->to, copier->ncolumns, copier->columns, types);
	while ((change = changelog_next(reader)) != NULL)
	{
		copier->found = true;
		if (copier->rows == NULL)
			break;
		if (change->kind == CHANGE_UPDATE || change->kind == CHANGE_DELETE)
			rowset_add(copier->rows, change->old_values, change->old_nulls, -1);
		if (change->kind == CHANGE_UPDATE || change->kind == CHANGE_INSERT)
			rowset_add(copier->rows, change->new_values, change->new_nulls, 1);
	}
	changelog_close(reader);
}

static bool
copy_row(TupleTableSlot *slot, void *arg)
{
	RowCopier *copier = arg;

	copier->found = true;
	if (copier->rows == NULL)
		return false;
	for (int i = 0; i < copier->ncolumns; i++)
	{
		copier->values[i] = slot->tts_values[copier->columns[i] - 1];
		copier->nulls[i] = slot->tts_isnull[copier->columns[i] - 1];
	}
	rowset_add(copier->rows, copier->values, copier->nulls, copier->weight);
	return true;
}

static bool
read_member(const Input *input, const DeltaSource *source, RowSet *rows)
{
	int ncolumns = source->desc->natts;
	RowCopier copier = {rows, input->role == INPUT_LEFT ? -1 : 1, ncolumns, input_column_numbers(input, source),
						palloc(ncolumns * sizeof(Datum)), palloc(ncolumns * sizeof(bool))};

	for (int i = 0; i < ncolumns; i++)
		if (copier.columns[i] <= 0)
			elog(ERROR, "relation %u lacks a column of relation %u", input->relid, source->relid);
	if (input->survey.changes > 0)
		copy_logged_changes(input, source, &copier);
	if (input->to.departure != NULL)
		detached_partition_scan(input->to.departure, copy_row, &copier);
	else if (input->role != INPUT_STAYS)
		(void) partitions_scan(input->relid, GetActiveSnapshot(), copy_row, &copier);
	return copier.found;
}

/* Without a set to add them to, stop at the first.  Returns whether there was one. */
static bool
read_source(const DeltaSource *source, List *members, RowSet *rows)
{
	bool found = false;
	ListCell *cell;

	foreach(cell, members)
	{
		const Input *input = lfirst(cell);

		if ((input->survey.changes > 0 || input->role != INPUT_STAYS) && !(found && rows == NULL))
			found |= read_member(input, source, rows);
	}
	return found;
}

bool
inputs_have_changes(const Inputs *inputs)
{
	ListCell *source;
	ListCell *members;

	forboth(source, inputs->plan->sources, members, inputs->by_source)
		if (read_source(lfirst(source), lfirst(members), NULL))
			return true;
	return false;
}

RowSet *
inputs_read_changes(const Inputs *inputs, const DeltaSource *source)
{
	ListCell *candidate;
	ListCell *members;

	forboth(candidate, inputs->plan->sources, members, inputs->by_source)
	{
		RowSet *rows;

		if (lfirst(candidate) != source)
			continue;
		rows = rowset_create(source->desc);
		if (read_source(source, lfirst(members), rows))
			return rows;
		rowset_free(rows);
		return NULL;
	}
	elog(ERROR, "relation %u is not a source of the plan", source->relid);
}
