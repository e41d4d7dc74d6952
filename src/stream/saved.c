/*
 * saved.c
 *	  The changes that a stream keeps for itself, outside the change log.
 *
 * The high bits of a batch's number tell its part, and the low bits its place in the part.  A
 * root's part is numbered after the root's OID, and so comes after every SavedPart.
 *
 * A root's changes are stored in the root's own layout, with NULL for the columns that the
 * writer lacks.  So a reader can ask for any of the others by its attribute number.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/private_table.h"
#include "stream/row_id.h"
#include "stream/saved.h"

#define BATCHES_PER_PART (INT64CONST(1) << 29)

/* The columns of _saved_changes. */
enum
{
	SAVED_RELID,
	SAVED_BATCH,
	SAVED_RUNS,
	SAVED_CHANGES
};

struct SavedWriter
{
	Oid stream;
	int64 next_batch;
	TupleDesc desc; /* the stored layout */
	BatchBuilder batch;
	bool has_changes;	   /* in the open batch */
	bool must_store;	   /* store the open batch even if it is empty */
	MemoryContext context; /* holds the writer */
	MemoryContext row_context;

	/* For a root: the attribute number of each value, and room for both rows in the stored layout. */
	List *columns;
	Datum *values;
	bool *nulls;
};

/* The state of convert_change(). */
typedef struct Conversion
{
	RowConverter convert;
	void *arg;
	SavedWriter *writer;
	RowIdConversion *row_ids; /* or NULL */
	LogChange change;		  /* has room for both converted rows */
	MemoryContext context;
} Conversion;

static int64
first_batch(int64 part)
{
	return part * BATCHES_PER_PART;
}

static int64
part_of_root(const StreamRoot *root)
{
	return 2 * (int64) root->relid + root->inherit;
}

static int64
batch_number(const PrivateScan *scan)
{
	return DatumGetInt64(scan->row.values[SAVED_BATCH]);
}

static PrivateScan *
scan_from(Oid stream, int64 batch, Snapshot snapshot)
{
	PrivateScan *scan = private_table_scan(PRIVATE_SAVED_CHANGES, stream);

	Assert(OidIsValid(stream));
	scan->snapshot = snapshot;
	private_table_scan_from(scan, batch);
	return scan;
}

static bool
next_before(PrivateScan *scan, int64 end)
{
	return private_table_exists(PRIVATE_SAVED_CHANGES) && private_table_next(scan) && batch_number(scan) < end;
}

static void
delete_batches(Oid stream, int64 first, int64 end)
{
	PrivateScan *scan = scan_from(stream, first, NULL);

	while (next_before(scan, end))
		private_table_delete(scan);
	private_table_end(scan);
}

/* The number that follows that of a part's last batch. */
static int64
end_of_part(Oid stream, int64 part, Snapshot snapshot)
{
	int64 end = first_batch(part);
	PrivateScan *scan = scan_from(stream, end, snapshot);

	while (next_before(scan, first_batch(part + 1)))
		end = batch_number(scan) + 1;
	private_table_end(scan);
	return end;
}

static SavedWriter *
begin_writer(Oid stream, int64 batch, TupleDesc desc)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "saved changes", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	SavedWriter *writer = palloc(sizeof(SavedWriter));

	*writer = (SavedWriter){stream, batch, CreateTupleDescCopy(desc), .context = context};
	writer->row_context = AllocSetContextCreate(context, "saved change", ALLOCSET_DEFAULT_SIZES);
	batch_begin(&writer->batch, writer->desc);
	MemoryContextSwitchTo(caller);
	return writer;
}

SavedWriter *
saved_begin(Oid stream, SavedPart part, TupleDesc desc)
{
	SavedWriter *writer = begin_writer(stream, end_of_part(stream, part, NULL), desc);

	writer->must_store = part == SAVED_INITIAL;
	return writer;
}

SavedWriter *
saved_begin_root(Oid stream, const StreamRoot *root)
{
	AttrNumber natts = 0;
	TupleDesc desc;
	SavedWriter *writer;
	ListCell *cell;

	foreach(cell, root->columns)
		natts = (AttrNumber) Max(natts, lfirst_int(cell));
	desc = CreateTemplateTupleDesc(natts);
	for (AttrNumber column = 1; column <= natts; column++)
		TupleDescInitEntry(desc, column, NULL, list_member_int(root->columns, column) ? get_atttype(root->relid, column) : VOIDOID, -1, 0);
	writer = begin_writer(stream, end_of_part(stream, part_of_root(root), NULL), desc);
	writer->columns = root->columns;
	writer->values = MemoryContextAllocZero(writer->context, 2 * sizeof(Datum) * natts);
	writer->nulls = memset(MemoryContextAlloc(writer->context, 2 * sizeof(bool) * natts), true, 2 * sizeof(bool) * natts);
	return writer;
}

/* Store the open batch, and begin another. */
static void
store_batch(SavedWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->context);
	PrivateRow row = {0};

	if ((writer->next_batch + 1) % BATCHES_PER_PART == 0)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("stream \"%s\" has too many changes to save", get_rel_name(writer->stream))));
	row.values[SAVED_RELID] = ObjectIdGetDatum(writer->stream);
	row.values[SAVED_BATCH] = Int64GetDatum(writer->next_batch++);
	row.values[SAVED_RUNS] = PointerGetDatum(writer->batch.runs.data);
	row.values[SAVED_CHANGES] = PointerGetDatum(writer->batch.changes.data);
	private_table_insert(PRIVATE_SAVED_CHANGES, &row);
	batch_free(&writer->batch);
	batch_begin(&writer->batch, writer->desc);
	writer->has_changes = writer->must_store = false;
	MemoryContextSwitchTo(caller);
}

/* Put a row of a root, if the change has it, into the stored layout.  "side" is 0 for the old row and 1 for the new. */
static void
spread_row(SavedWriter *writer, int side, bool exists, Datum **values, bool **nulls)
{
	Datum *spread_values = writer->values + (Size) side * writer->desc->natts;
	bool *spread_nulls = writer->nulls + (Size) side * writer->desc->natts;
	ListCell *cell;

	foreach(cell, exists ? writer->columns : NIL)
	{
		spread_values[lfirst_int(cell) - 1] = (*values)[foreach_current_index(cell)];
		spread_nulls[lfirst_int(cell) - 1] = (*nulls)[foreach_current_index(cell)];
	}
	*values = spread_values;
	*nulls = spread_nulls;
}

void
saved_add(const LogChange *change, void *arg)
{
	SavedWriter *writer = arg;
	MemoryContext caller = MemoryContextSwitchTo(writer->row_context);
	LogChange stored = *change;

	Assert(change->kind == CHANGE_INSERT || change->kind == CHANGE_UPDATE || change->kind == CHANGE_DELETE);

	if (writer->columns != NIL)
	{
		spread_row(writer, 0, change->kind != CHANGE_INSERT, &stored.old_values, &stored.old_nulls);
		spread_row(writer, 1, change->kind != CHANGE_DELETE, &stored.new_values, &stored.new_nulls);
	}
	if (!changelog_pack(&writer->batch, writer->desc, &stored))
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("a row of stream \"%s\" is too wide to save", get_rel_name(writer->stream)),
				 errhint("Consume the stream first.")));
	MemoryContextSwitchTo(caller);
	writer->has_changes = true;
	if (batch_is_full(&writer->batch))
		store_batch(writer);
	MemoryContextReset(writer->row_context);
	CHECK_FOR_INTERRUPTS();
}

void
saved_add_rows(SavedWriter *writer, RowSet *rows)
{
	for (rowset_rewind(rows); rowset_next(rows);)
	{
		LogChange change = {.kind = rows->weight > 0 ? CHANGE_INSERT : CHANGE_DELETE};

		change.old_values = change.new_values = rows->values;
		change.old_nulls = change.new_nulls = rows->nulls;
		for (int64 copies = Max(rows->weight, -rows->weight); copies > 0; copies--)
			saved_add(&change, writer);
	}
}

void
saved_end(SavedWriter *writer)
{
	if (writer->has_changes || writer->must_store)
		store_batch(writer);
	MemoryContextDelete(writer->context);
}

/* The scan takes its snapshot before the first visit, so the visitor may append to the same part. */
static void
read_part(Oid stream, int64 part, int ncolumns, const AttrNumber *columns, const Oid *types, Snapshot snapshot,
		  ChangeVisitor visit, void *arg)
{
	LogOffset end = {.batch = first_batch(part + 1)};
	LogReader *reader;
	const LogChange *change;

	if (!private_table_exists(PRIVATE_SAVED_CHANGES))
		return;
	reader = changelog_open_batches(scan_from(stream, first_batch(part), snapshot), &end, ncolumns, columns, types);
	while ((change = changelog_next(reader)) != NULL)
		visit(change, arg);
	changelog_close(reader);
}

void
saved_read(Oid stream, SavedPart part, TupleDesc desc, Snapshot snapshot, ChangeVisitor visit, void *arg)
{
	AttrNumber *columns = palloc(desc->natts * sizeof(AttrNumber));
	Oid *types = palloc(desc->natts * sizeof(Oid));

	for (int i = 0; i < desc->natts; i++)
	{
		columns[i] = (AttrNumber) (i + 1);
		types[i] = TupleDescAttr(desc, i)->atttypid;
	}
	read_part(stream, part, desc->natts, columns, types, snapshot, visit, arg);
}

void
saved_read_root(Oid stream, const StreamRoot *root, Snapshot snapshot, ChangeVisitor visit, void *arg)
{
	AttrNumber *columns = palloc(list_length(root->columns) * sizeof(AttrNumber));
	Oid *types = palloc(list_length(root->columns) * sizeof(Oid));

	for (int i = 0; i < list_length(root->columns); i++)
	{
		columns[i] = (AttrNumber) list_nth_int(root->columns, i);
		types[i] = get_atttype(root->relid, columns[i]);
	}
	read_part(stream, part_of_root(root), list_length(root->columns), columns, types, snapshot, visit, arg);
}

SavedSize
saved_measure(Oid stream, Snapshot snapshot)
{
	PrivateScan *scan = scan_from(stream, first_batch(SAVED_INITIAL), snapshot);
	SavedSize size = {0};

	while (next_before(scan, PG_INT64_MAX))
	{
		int64 part = batch_number(scan) / BATCHES_PER_PART;

		size.bytes += (int64) (toast_datum_size(scan->row.values[SAVED_RUNS]) + toast_datum_size(scan->row.values[SAVED_CHANGES]));
		size.batches++;
		size.has_initial |= part == SAVED_INITIAL;
		if (part >= SAVED_FINISHED)
			*(part == SAVED_FINISHED ? &size.finished : &size.of_roots) += changelog_count_batch(scan->row.values[SAVED_RUNS]);
	}
	private_table_end(scan);
	return size;
}

static bool
has_batch_from(Oid stream, SavedPart part, Snapshot snapshot)
{
	PrivateScan *scan = scan_from(stream, first_batch(part), snapshot);
	bool found = next_before(scan, PG_INT64_MAX);

	private_table_end(scan);
	return found;
}

bool
saved_has_changes(Oid stream, Snapshot snapshot)
{
	return has_batch_from(stream, SAVED_FINISHED, snapshot);
}

bool
saved_is_empty(Oid stream)
{
	return !has_batch_from(stream, SAVED_INITIAL, NULL);
}

static void
convert_row(Conversion *conversion, const Datum *old_values, const bool *old_nulls, Datum *values, bool *nulls)
{
	MemoryContext caller = MemoryContextSwitchTo(conversion->context);

	conversion->convert(old_values, old_nulls, values, nulls, conversion->arg);
	MemoryContextSwitchTo(caller);
	if (conversion->row_ids != NULL)
		row_ids_convert_row(conversion->row_ids, old_values, old_nulls, values, nulls);
}

static void
convert_change(const LogChange *change, void *arg)
{
	Conversion *conversion = arg;
	LogChange converted = *change;

	converted.old_values = conversion->change.old_values;
	converted.old_nulls = conversion->change.old_nulls;
	converted.new_values = conversion->change.new_values;
	converted.new_nulls = conversion->change.new_nulls;
	if (change->kind != CHANGE_INSERT)
		convert_row(conversion, change->old_values, change->old_nulls, converted.old_values, converted.old_nulls);
	if (change->kind != CHANGE_DELETE)
		convert_row(conversion, change->new_values, change->new_nulls, converted.new_values, converted.new_nulls);
	saved_add(&converted, conversion->writer);
	MemoryContextReset(conversion->context);
}

static void
rewrite_part(Oid stream, SavedPart part, TupleDesc from, TupleDesc to, Conversion *conversion)
{
	int64 end = end_of_part(stream, part, NULL);

	if (end == first_batch(part))
		return;
	conversion->writer = saved_begin(stream, part, to);
	saved_read(stream, part, from, NULL, convert_change, conversion);
	saved_end(conversion->writer);
	delete_batches(stream, first_batch(part), end);
}

void
saved_rewrite(Oid stream, TupleDesc from, TupleDesc to, RowConverter convert, void *arg)
{
	Conversion conversion = {convert, arg};

	Assert(saved_measure(stream, NULL).of_roots == 0);

	conversion.change.old_values = palloc(to->natts * sizeof(Datum));
	conversion.change.old_nulls = palloc(to->natts * sizeof(bool));
	conversion.change.new_values = palloc(to->natts * sizeof(Datum));
	conversion.change.new_nulls = palloc(to->natts * sizeof(bool));
	conversion.context = AllocSetContextCreate(CurrentMemoryContext, "converted change", ALLOCSET_DEFAULT_SIZES);
	rewrite_part(stream, SAVED_INITIAL, from, to, &conversion);
	if (end_of_part(stream, SAVED_ROW_IDS, NULL) > first_batch(SAVED_ROW_IDS))
		conversion.row_ids = row_ids_begin_conversion(stream, from, to);
	rewrite_part(stream, SAVED_FINISHED, from, to, &conversion);
	if (conversion.row_ids != NULL)
		row_ids_end_conversion(conversion.row_ids, stream);
	MemoryContextDelete(conversion.context);
}

void
saved_delete_part(Oid stream, SavedPart part)
{
	delete_batches(stream, first_batch(part), first_batch(part + 1));
}

void
saved_delete_root(Oid stream, const StreamRoot *root)
{
	delete_batches(stream, first_batch(part_of_root(root)), first_batch(part_of_root(root) + 1));
}

void
saved_delete_changes(Oid stream)
{
	delete_batches(stream, first_batch(SAVED_ROW_IDS), PG_INT64_MAX);
}

void
saved_delete_roots(Oid stream)
{
	delete_batches(stream, first_batch(SAVED_FINISHED + 1), PG_INT64_MAX);
}

void
saved_delete_unshown(Oid stream)
{
	LogOffset end = {.batch = PG_INT64_MAX};
	LogReader *reader = changelog_open_batches(scan_from(stream, first_batch(SAVED_FINISHED + 1), NULL), &end, 0, NULL, NULL);
	const LogChange *change;
	bool shows = false;

	while (!shows && (change = changelog_next(reader)) != NULL)
		shows = change->kind == CHANGE_INSERT && !OidIsValid(change->moved_from);
	changelog_close(reader);
	if (!shows)
		saved_delete_roots(stream);
}

void
saved_delete_all(Oid stream)
{
	delete_batches(stream, 0, PG_INT64_MAX);
}

int64
saved_stamp(Oid stream, Snapshot snapshot)
{
	return end_of_part(stream, SAVED_STAMP, snapshot);
}

/* The stamp is the number of an empty batch.  It is random, so that it does not come back after a rollback. */
void
saved_renew_stamp(Oid stream)
{
	int64 former = saved_stamp(stream, NULL);
	int64 batch;
	SavedWriter *writer;

	do
		batch = (int64) (offset_new_epoch() % (BATCHES_PER_PART - 1));
	while (batch + 1 == former);
	saved_delete_part(stream, SAVED_STAMP);
	writer = begin_writer(stream, batch, CreateTemplateTupleDesc(0));
	writer->must_store = true;
	saved_end(writer);
}
