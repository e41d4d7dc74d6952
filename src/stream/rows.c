/*
 * rows.c
 *	  The function behind a stream's view: work out the net changes of a range.
 *
 * Changes are weighted rows that cancel by their image, so their order does
 * not matter.  Every step spills past work_mem.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "util/owner.h"
#include "stream/output.h"
#include "stream/reading.h"

PG_FUNCTION_INFO_V1(dt_stream_rows);

typedef struct Collection
{
	const Source *source;
	const StreamRange *range;
	bool inserts_only;
	Identities *identities; /* to follow updates; or NULL */
	RowSet *rows;
} Collection;

static void
collect_change(const LogChange *change, void *arg)
{
	Collection *collection = arg;

	if (collection->inserts_only && (change->kind != CHANGE_INSERT || OidIsValid(change->moved_from)))
		return;
	if (change->kind != CHANGE_INSERT)
		rowset_add(collection->rows, change->old_values, change->old_nulls, -1);
	if (change->kind != CHANGE_DELETE)
		rowset_add(collection->rows, change->new_values, change->new_nulls, 1);
	if (collection->identities != NULL)
		row_ids_follow(collection->identities, change);
}

static RowSet *
collect_root(Collection *collection, const Root *root, TupleDesc desc)
{
	collection->rows = rowset_create(desc);
	range_read(collection->range, root, collect_change, collection);
	return collection->rows;
}

static RowSet *
host_source_changes(void *arg, const DeltaSource *table)
{
	Collection *collection = arg;
	ListCell *candidate;
	ListCell *root;

	forboth(candidate, collection->source->plan->sources, root, collection->source->roots)
		if (lfirst(candidate) == table)
			return collect_root(collection, lfirst(root), table->desc);
	elog(ERROR, "relation %u is not a source of the plan", table->relid);
}

static RowSet *
net(RowSet *rows)
{
	return rows->has_removals ? rowset_consolidate(rows) : rows;
}

static RowSet *
net_changes(Collection *collection)
{
	const Source *source = collection->source;
	DeltaHost host = {.arg = collection, .source_changes = host_source_changes};

	if (source->plan != NULL)
		return delta_changes(source->plan, &host);
	return net(collect_root(collection, linitial(source->roots), source->desc));
}

/* The rows at the range's start are those at its end, less its changes. */
static RowSet *
initial_rows(const Source *source, const StreamRange *range)
{
	Collection collection = {source, range};
	RowSet *changes = net_changes(&collection);
	RowSet *rows = source_scan(source);

	for (rowset_rewind(changes); rowset_next(changes);)
		rowset_add(rows, changes->values, changes->nulls, -changes->weight);
	rowset_free(changes);
	return net(rows);
}

static RowSet *
compute_rows(const Source *source, const StreamRange *range, Identities *identities)
{
	const Progress *progress = range->progress;
	Collection collection = {source, range, progress->inserts_only, source->plan == NULL ? identities : NULL};
	SavedIdentity caller = source_enter_owner(source);
	RowSet *rows;

	range_push_snapshot(range);
	rows = progress->initial ? initial_rows(source, range) : net_changes(&collection);
	if (progress->initial || (source->joins && range->changes > 0))
		range_check_tables(range);
	PopActiveSnapshot();
	owner_leave(caller);
	return rows;
}

static void
check_columns(const Source *source, TupleDesc wanted)
{
	static const Oid metadata_types[METADATA_COLUMNS] = {TEXTOID, BOOLOID, TEXTOID};
	int ncolumns = source->desc->natts;
	bool fits = wanted->natts == ncolumns + METADATA_COLUMNS;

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
	const Source *source = reading_resume(PG_GETARG_INT64(0), &range);
	Identities *identities = row_ids_create(source->desc, source->stream->key);

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	check_columns(source, result->setDesc);
	output_stream_rows(result, compute_rows(source, range, identities), identities, source);
	row_ids_end(identities);
	return (Datum) 0;
}
