/*
 * rows.c
 *	  _stream_rows(), the function behind a stream's view: compute the net changes of a range.
 *
 * Each change becomes weighted rows: its old row counts -1 and its new row +1.  Rows with
 * the same bytes cancel, so the order of the changes does not matter.  If the source is a
 * view, the delta engine turns the changes of its tables into those of the view.  Every
 * step spills past work_mem.
 *
 * A stream with every_change nets nothing, and gets its changes from ordered.c.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "stream/ordered.h"
#include "stream/output.h"
#include "stream/reading.h"
#include "stream/rows.h"
#include "util/owner.h"

PG_FUNCTION_INFO_V1(dt_stream_rows);

/* The state of collect_change(). */
typedef struct ChangeCollector
{
	const StreamSource *source;
	const StreamRange *range;
	bool inserts_only;	 /* leave out updates, deletes, and rows that only moved between partitions */
	RowIdState *row_ids; /* is told of each change; or NULL */
	RowSet *rows;		 /* the result for the root that is being read */
	bool with_beyond;	 /* add the changes of range->beyond, which may be NULL */
	bool only_beyond;	 /* and leave out the range's own */
} ChangeCollector;

static void
collect_change(const LogChange *change, void *arg)
{
	ChangeCollector *collector = arg;

	if (collector->inserts_only && (change->kind != CHANGE_INSERT || OidIsValid(change->moved_from)))
		return;
	if (change->kind != CHANGE_INSERT)
		rowset_add(collector->rows, change->old_values, change->old_nulls, -1);
	if (change->kind != CHANGE_DELETE)
		rowset_add(collector->rows, change->new_values, change->new_nulls, 1);
	if (collector->row_ids != NULL)
		row_ids_follow(collector->row_ids, change);
}

/* The changes of a root in the range as weighted rows, in which opposites have not cancelled yet. */
static RowSet *
collect_root(ChangeCollector *collector, const StreamRoot *root, TupleDesc desc)
{
	collector->rows = rowset_create(desc);
	if (!collector->only_beyond)
	{
		saved_read_root(collector->source->stream->relid, root, collector->range->log_snapshot, collect_change, collector);
		range_read(collector->range, root, collect_change, collector);
	}
	if (collector->with_beyond && collector->range->beyond != NULL)
		range_read(collector->range->beyond, root, collect_change, collector);
	return collector->rows;
}

/* The callback by which the delta engine asks for the changes of one of the view's tables. */
static RowSet *
host_source_changes(void *arg, const DeltaSource *table)
{
	ChangeCollector *collector = arg;
	ListCell *candidate;
	ListCell *root;

	Assert(list_length(collector->source->plan->sources) == list_length(collector->source->roots));

	forboth(candidate, collector->source->plan->sources, root, collector->source->roots)
		if (lfirst(candidate) == table)
			return collect_root(collector, lfirst(root), table->desc);
	elog(ERROR, "relation %u is not a source of the plan", table->relid);
}

static RowSet *
cancel_opposites(RowSet *rows)
{
	return rows->has_removals ? rowset_consolidate(rows) : rows;
}

/* Add the rows of a part of the saved changes to a set. */
static void
collect_saved(const StreamSource *source, const StreamRange *range, SavedPart part, RowSet *rows)
{
	ChangeCollector collector = {.rows = rows};

	saved_read(source->stream->relid, part, source->desc, range->log_snapshot, collect_change, &collector);
}

/* The net changes of the source, saved and logged.  A join reads its tables under the active snapshot. */
static RowSet *
net_changes(ChangeCollector *collector)
{
	const StreamSource *source = collector->source;
	DeltaHost host = {.arg = collector, .source_changes = host_source_changes};
	RowSet *rows;

	Assert(ActiveSnapshotSet() && GetUserId() == source->stream->owner);

	rows = source->plan != NULL ? delta_changes(source->plan, &host) : collect_root(collector, linitial(source->roots), source->desc);
	if (source->plan != NULL && collector->range->saved.finished == 0)
		return rows;
	collect_saved(source, collector->range, SAVED_FINISHED, rows);
	return cancel_opposites(rows);
}

/* Take "changes" from "rows", and free the former. */
static RowSet *
subtract(RowSet *rows, RowSet *changes)
{
	for (rowset_rewind(changes); rowset_next(changes);)
		rowset_add(rows, changes->values, changes->nulls, -changes->weight);
	rowset_free(changes);
	return cancel_opposites(rows);
}

/* A join is computed from its tables as they are now, so its changes up to a gap are all, less those beyond the gap. */
static RowSet *
changes_before_gap(const StreamSource *source, const StreamRange *range)
{
	ChangeCollector collector = {source, range, range->progress->inserts_only, .with_beyond = true};
	DeltaHost host = {.arg = &collector, .source_changes = host_source_changes};
	RowSet *rows = net_changes(&collector);

	collector.only_beyond = true;
	return subtract(rows, delta_changes(source->plan, &host));
}

/* The rows that a set adds.  The set is freed. */
static RowSet *
keep_additions(RowSet *rows, TupleDesc desc)
{
	RowSet *added = rowset_create(desc);

	for (rowset_rewind(rows); rowset_next(rows);)
		if (rows->weight > 0)
			rowset_add(added, rows->values, rows->nulls, rows->weight);
	rowset_free(rows);
	return added;
}

static bool
has_removal(RowSet *rows)
{
	for (rowset_rewind(rows); rowset_next(rows);)
		if (rows->weight < 0)
			return true;
	return false;
}

/*
 * The source's rows at the range's start: those at its end, less the range's changes.  What a
 * gap lacks thus counts as having come first.  That cannot be so if it took away a row that a
 * captured change had made, which then has a negative weight.
 */
static RowSet *
initial_rows(const StreamSource *source, const StreamRange *range)
{
	RowSet *changes = net_changes(&(ChangeCollector){source, range, .with_beyond = true});
	RowSet *rows = subtract(stream_source_scan(source), changes);

	if (!has_removal(rows))
		return rows;
	if (range->gap != NULL)
		gap_report(source->stream, range->gap);
	return range->progress->inserts_only ? keep_additions(rows, source->desc) : rows;
}

/* Compute the initial rows or the net changes, as the stream's owner. */
static RowSet *
compute_rows(const StreamSource *source, const StreamRange *range, bool initial, RowIdState *row_ids)
{
	ChangeCollector collector = {source, range, range->progress->inserts_only, source->plan == NULL ? row_ids : NULL};
	SavedIdentity caller = stream_source_enter_owner(source);
	RowSet *rows;

	range_push_snapshot(range);
	if (initial)
		rows = initial_rows(source, range);
	else
		rows = range->beyond != NULL ? changes_before_gap(source, range) : net_changes(&collector);
	if (initial || (source->joins && range->changes > 0))
		range_check_tables(range->beyond != NULL ? range->beyond : range);
	PopActiveSnapshot();
	owner_leave(caller);
	return rows;
}

RowSet *
rows_of_root(const StreamSource *source, const StreamRange *range, const StreamRoot *root, TupleDesc desc)
{
	return cancel_opposites(collect_root(&(ChangeCollector){source, range}, root, desc));
}

RowSet *
rows_at_start(const StreamSource *source, const StreamRange *range)
{
	RowSet *rows;

	Assert(range->progress->initial);

	if (!range->saved.has_initial)
		return compute_rows(source, range, true, NULL);
	rows = rowset_create(source->desc);
	collect_saved(source, range, SAVED_INITIAL, rows);
	return rows;
}

RowSet *
rows_of_changes(const StreamSource *source, const StreamRange *range, RowIdState *row_ids)
{
	row_ids_load(row_ids, source->stream->relid, range->log_snapshot);
	return compute_rows(source, range, false, row_ids);
}

/*
 * Raise an error unless the call's column definition list, which anyone can write, has the
 * stream's types.
 */
static void
check_columns(const StreamSource *source, TupleDesc wanted)
{
	static const Oid metadata_types[] = {TEXTOID, BOOLOID, TEXTOID, TIMESTAMPTZOID, INT8OID};
	int ncolumns = source->desc->natts;
	bool fits = wanted->natts == ncolumns + declaration_metadata_columns(source->stream);

	for (int i = 0; fits && i < wanted->natts; i++)
		fits = TupleDescAttr(wanted, i)->atttypid ==
			   (i < ncolumns ? TupleDescAttr(source->desc, i)->atttypid : metadata_types[i - ncolumns]);
	if (!fits)
		ereport(ERROR,
				(errcode(ERRCODE_DATATYPE_MISMATCH),
				 errmsg("the columns asked for are not those of stream \"%s\"", get_rel_name(source->stream->relid))));
}

Datum
dt_stream_rows(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const StreamRange *range;
	const StreamSource *source = reading_resume(PG_GETARG_INT64(0), &range);
	RowIdState *row_ids = row_ids_of_source(source);
	bool every_change = source->stream->every_change;
	StreamOutput *output;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	check_columns(source, result->setDesc);
	output = output_begin(result, row_ids, source, every_change ? reading_former_sequence(source->stream->token) : 0);
	if (range->progress->initial)
		output_net_changes(output, rows_at_start(source, range));
	else if (!every_change)
		output_net_changes(output, rows_of_changes(source, range, row_ids));
	else
	{
		saved_read(source->stream->relid, SAVED_FINISHED, source->desc, range->log_snapshot, output_change, output);
		ordered_read(source, range, output_change, output);
	}
	reading_note_sequence(source->stream->token, output_last_sequence(output));
	row_ids_end(row_ids);
	return (Datum) 0;
}
