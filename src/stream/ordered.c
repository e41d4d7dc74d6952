/*
 * ordered.c
 *	  The changes of a stream with every_change, in the order in which they were committed.
 *
 * Each partition has a log of its own, and DDL has another.  So all their changes are sorted,
 * by the WAL positions of their commits and then by their own.  The saved changes of roots
 * come first, whatever their positions, which may be another server's.
 *
 * A view is applied to all changes at once.  It has only linear operators, which pass a
 * row's weight on to each row that they make of it.  So the weight serves as a label: the
 * old row of the nth change weighs 2n and its new row 2n + 1.  No weight is negative, so
 * nothing cancels.  Every step spills past work_mem.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "delta/hashsort.h"
#include "stream/ordered.h"

/* The columns of an entry of the sort, all bigints but the rows.  Those before ENTRY_KIND are its keys. */
enum
{
	ENTRY_IS_LOGGED,
	ENTRY_COMMIT_LSN,
	ENTRY_LSN,
	ENTRY_ARRIVAL, /* counts the entries, since the rows of COPY or TRUNCATE share a position */
	ENTRY_KIND,
	ENTRY_COMMIT_TIME,
	ENTRY_ROOT,		 /* an index in source->roots */
	ENTRY_MOVED_LSN, /* for a moved row's insert, the position of its delete */
	ENTRY_OLD_ROW,
	ENTRY_NEW_ROW,
	ENTRY_COLUMNS
};

/* The kind of an entry that sorts just before a delete, to tell that its row arrived in another partition. */
#define ENTRY_MOVE_NOTICE 0

typedef struct ChangeSort
{
	const StreamSource *source;
	Tuplesortstate *sort;
	TupleTableSlot *input;
	MemoryContext scratch; /* reset after each change */
	int64 count;

	/* Where the change that is being added or visited comes from. */
	bool is_logged;
	int root;
} ChangeSort;

/* The state of label_change(). */
typedef struct LabelledChanges
{
	const ChangeSort *sort;
	List *rows;		 /* a RowSet for each root, which the engine frees */
	RowSet *commits; /* the commit time of each change, in order */
} LabelledChanges;

static TupleDesc
columns_of_root(const StreamSource *source, int root)
{
	return source->plan != NULL ? ((DeltaSource *) list_nth(source->plan->sources, root))->desc : source->desc;
}

static ChangeSort
sort_begin(const StreamSource *source)
{
	TupleDesc desc = CreateTemplateTupleDesc(ENTRY_COLUMNS);
	AttrNumber keys[ENTRY_KIND];
	Oid operators[ENTRY_KIND];
	Oid collations[ENTRY_KIND] = {0};
	bool nulls_first[ENTRY_KIND] = {0};

	for (int i = 0; i < ENTRY_COLUMNS; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), NULL, i < ENTRY_OLD_ROW ? INT8OID : BYTEAOID, -1, 0);
	for (int i = 0; i < ENTRY_KIND; i++)
	{
		keys[i] = (AttrNumber) (i + 1);
		operators[i] = Int8LessOperator;
	}
	return (ChangeSort){source,
						tuplesort_begin_heap(desc, ENTRY_KIND, keys, operators, collations, nulls_first, work_mem, NULL, TUPLESORT_NONE),
						MakeSingleTupleTableSlot(desc, &TTSOpsVirtual),
						AllocSetContextCreate(CurrentMemoryContext, "ordered change", ALLOCSET_DEFAULT_SIZES)};
}

/* Add an entry.  A formed row begins with its length, and so can be stored as a bytea. */
static void
put_entry(ChangeSort *sort, const LogChange *change, int kind, XLogRecPtr lsn, int64 arrival)
{
	MemoryContext caller = MemoryContextSwitchTo(sort->scratch);
	TupleDesc desc = columns_of_root(sort->source, sort->root);
	TupleTableSlot *slot = ExecClearTuple(sort->input);
	Datum *values = slot->tts_values;

	memset(slot->tts_isnull, false, ENTRY_COLUMNS * sizeof(bool));
	values[ENTRY_IS_LOGGED] = Int64GetDatum(sort->is_logged);
	values[ENTRY_COMMIT_LSN] = UInt64GetDatum(change->commit.lsn);
	values[ENTRY_LSN] = UInt64GetDatum(lsn);
	values[ENTRY_ARRIVAL] = Int64GetDatum(arrival);
	values[ENTRY_KIND] = Int64GetDatum(kind);
	values[ENTRY_COMMIT_TIME] = Int64GetDatum(change->commit.time);
	values[ENTRY_ROOT] = Int64GetDatum(sort->root);
	values[ENTRY_MOVED_LSN] = UInt64GetDatum(OidIsValid(change->moved_from) ? change->moved_lsn : InvalidXLogRecPtr);
	slot->tts_isnull[ENTRY_OLD_ROW] = kind != CHANGE_UPDATE && kind != CHANGE_DELETE;
	slot->tts_isnull[ENTRY_NEW_ROW] = kind != CHANGE_UPDATE && kind != CHANGE_INSERT;
	if (!slot->tts_isnull[ENTRY_OLD_ROW])
		values[ENTRY_OLD_ROW] = PointerGetDatum(heap_form_tuple(desc, change->old_values, change->old_nulls)->t_data);
	if (!slot->tts_isnull[ENTRY_NEW_ROW])
		values[ENTRY_NEW_ROW] = PointerGetDatum(heap_form_tuple(desc, change->new_values, change->new_nulls)->t_data);
	MemoryContextSwitchTo(caller);
	tuplesort_puttupleslot(sort->sort, ExecStoreVirtualTuple(slot));
	MemoryContextReset(sort->scratch);
}

static void
sort_change(const LogChange *change, void *arg)
{
	ChangeSort *sort = arg;

	CHECK_FOR_INTERRUPTS();
	if (sort->source->stream->mode != STREAM_STANDARD && (change->kind != CHANGE_INSERT || OidIsValid(change->moved_from)))
		return;
	put_entry(sort, change, change->kind, change->lsn, ++sort->count);
	if (OidIsValid(change->moved_from) && !XLogRecPtrIsInvalid(change->moved_lsn))
		put_entry(sort, change, ENTRY_MOVE_NOTICE, change->moved_lsn, 0);
}

/* Deform a row of an entry into new arrays.  It is copied first, since a bytea need not be aligned. */
static void
unpack_row(TupleDesc desc, Datum packed, Datum **values, bool **nulls)
{
	HeapTupleData row = {.t_data = (HeapTupleHeader) PG_DETOAST_DATUM_COPY(packed)};

	row.t_len = HeapTupleHeaderGetDatumLength(row.t_data);
	*values = palloc(desc->natts * sizeof(Datum));
	*nulls = palloc(desc->natts * sizeof(bool));
	heap_deform_tuple(&row, desc, *values, *nulls);
}

/*
 * Visit the change of the entry "first".  If "second" is another entry, the two are the delete and
 * the insert of a move.  If "split_at" is valid, "first" is one half of the move whose delete is there.
 */
static void
visit_entries(ChangeSort *sort, const Datum *first, const Datum *second, XLogRecPtr split_at, ChangeVisitor visit, void *arg)
{
	MemoryContext caller = MemoryContextSwitchTo(sort->scratch);
	LogChange change = {.kind = first == second ? (ChangeKind) DatumGetInt64(first[ENTRY_KIND]) : CHANGE_UPDATE};
	TupleDesc desc;

	sort->root = (int) DatumGetInt64(first[ENTRY_ROOT]);
	desc = columns_of_root(sort->source, sort->root);
	change.xid = XLogRecPtrIsInvalid(split_at) ? 0 : SPLIT_UPDATE_XID;
	change.lsn = split_at;
	change.commit.time = DatumGetInt64(first[ENTRY_COMMIT_TIME]);
	if (change.kind != CHANGE_INSERT)
		unpack_row(desc, first[ENTRY_OLD_ROW], &change.old_values, &change.old_nulls);
	if (change.kind != CHANGE_DELETE)
		unpack_row(desc, second[ENTRY_NEW_ROW], &change.new_values, &change.new_nulls);
	MemoryContextSwitchTo(caller);
	visit(&change, arg);
	MemoryContextReset(sort->scratch);
}

static bool
is_same(const Datum *a, const Datum *b, int column)
{
	return DatumGetInt64(a[column]) == DatumGetInt64(b[column]);
}

/* Visit the sorted changes of the roots.  A moved row's delete is held until the next entry is known. */
static void
visit_sorted(ChangeSort *sort, ChangeVisitor visit, void *arg)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(sort->input->tts_tupleDescriptor, &TTSOpsMinimalTuple);
	TupleTableSlot *held_slot = MakeSingleTupleTableSlot(sort->input->tts_tupleDescriptor, &TTSOpsMinimalTuple);
	const Datum *entry = slot->tts_values;
	const Datum *held = held_slot->tts_values;
	XLogRecPtr noticed = InvalidXLogRecPtr; /* where the last notice says that a row left */

	tuplesort_performsort(sort->sort);
	while (tuplesort_gettupleslot(sort->sort, true, false, slot, NULL))
	{
		int64 kind;
		bool completes_move;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		kind = DatumGetInt64(entry[ENTRY_KIND]);
		completes_move = !TupIsNull(held_slot) && kind == CHANGE_INSERT && is_same(held, entry, ENTRY_ROOT) &&
						 DatumGetUInt64(entry[ENTRY_MOVED_LSN]) == noticed;
		if (!TupIsNull(held_slot))
			visit_entries(sort, held, completes_move ? entry : held, completes_move ? InvalidXLogRecPtr : noticed, visit, arg);
		ExecClearTuple(held_slot);

		if (kind == ENTRY_MOVE_NOTICE)
			noticed = DatumGetUInt64(entry[ENTRY_LSN]);
		else if (kind == CHANGE_DELETE && !XLogRecPtrIsInvalid(noticed) && DatumGetUInt64(entry[ENTRY_LSN]) == noticed)
			slot_getallattrs(ExecCopySlot(held_slot, slot));
		else if (!completes_move)
			visit_entries(sort, entry, entry, DatumGetUInt64(entry[ENTRY_MOVED_LSN]), visit, arg);
	}
	if (!TupIsNull(held_slot))
		visit_entries(sort, held, held, InvalidXLogRecPtr, visit, arg);
	ExecDropSingleTupleTableSlot(held_slot);
	ExecDropSingleTupleTableSlot(slot);
}

static void
label_change(const LogChange *change, void *arg)
{
	LabelledChanges *labelled = arg;
	RowSet *rows = list_nth(labelled->rows, labelled->sort->root);
	Datum time = TimestampTzGetDatum(change->commit.time);
	bool is_null = false;

	rowset_add(labelled->commits, &time, &is_null, 1);
	if (change->kind != CHANGE_INSERT)
		rowset_add(rows, change->old_values, change->old_nulls, 2 * labelled->commits->count);
	if (change->kind != CHANGE_DELETE)
		rowset_add(rows, change->new_values, change->new_nulls, 2 * labelled->commits->count + 1);
}

/* The callback by which the delta engine asks for the changes of one of the view's tables. */
static RowSet *
host_source_changes(void *arg, const DeltaSource *table)
{
	const LabelledChanges *labelled = arg;
	ListCell *candidate;
	ListCell *rows;

	forboth(candidate, labelled->sort->source->plan->sources, rows, labelled->rows)
		if (lfirst(candidate) == table)
			return lfirst(rows);
	elog(ERROR, "relation %u is not a source of the plan", table->relid);
}

/* Apply the view.  Returns its rows with the weight -1 or 1, sorted by the number of their change. */
static HashSort *
apply_view(const StreamSource *source, const StreamRange *range, LabelledChanges *labelled)
{
	DeltaHost host = {.arg = labelled, .source_changes = host_source_changes};
	SavedIdentity caller = stream_source_enter_owner(source);
	HashSort *sorted;
	RowSet *rows;

	Assert(!source->joins);

	range_push_snapshot(range);
	rows = delta_changes(source->plan, &host);
	PopActiveSnapshot();
	owner_leave(caller);

	sorted = hashsort_begin(rows->desc, rows->ncolumns);
	for (rowset_rewind(rows); rowset_next(rows);)
		hashsort_add(sorted, rows->weight / 2, rows->values, rows->nulls, rows->weight % 2 == 1 ? 1 : -1);
	rowset_free(rows);
	return sorted;
}

/* Visit each copy of the rows that a set removes, or of those that it adds. */
static void
visit_side(RowSet *rows, ChangeKind kind, LogCommit commit, ChangeVisitor visit, void *arg)
{
	for (rowset_rewind(rows); rowset_next(rows);)
	{
		LogChange change = {kind, 0, InvalidXLogRecPtr, rows->values, rows->nulls, rows->values, rows->nulls, .commit = commit};

		for (int64 copies = kind == CHANGE_INSERT ? rows->weight : -rows->weight; copies > 0; copies--)
			visit(&change, arg);
	}
}

/* If a set just replaces one row by another, visit that update and return true. */
static bool
visit_as_update(RowSet *rows, LogCommit commit, ChangeVisitor visit, void *arg)
{
	LogChange change = {.kind = CHANGE_UPDATE, .commit = commit};

	if (rows->count != 2)
		return false;
	for (rowset_rewind(rows); rowset_next(rows);)
	{
		Datum *values = palloc(rows->ncolumns * sizeof(Datum));
		bool *nulls = memcpy(palloc(rows->ncolumns * sizeof(bool)), rows->nulls, rows->ncolumns * sizeof(bool));

		if (rows->weight != 1 && rows->weight != -1)
			return false;
		for (int i = 0; i < rows->ncolumns; i++)
			values[i] = nulls[i] ? (Datum) 0
								 : datumCopy(rows->values[i], TupleDescAttr(rows->desc, i)->attbyval, TupleDescAttr(rows->desc, i)->attlen);
		*(rows->weight > 0 ? &change.new_values : &change.old_values) = values;
		*(rows->weight > 0 ? &change.new_nulls : &change.old_nulls) = nulls;
	}
	if (change.old_values == NULL || change.new_values == NULL)
		return false;
	visit(&change, arg);
	return true;
}

/* Visit what one change of a root did to the view.  The view's rows that it left as they were cancel. */
static void
visit_view_change(RowSet *rows, LogCommit commit, ChangeVisitor visit, void *arg)
{
	if (rows->has_removals)
		rowset_consolidate(rows);
	if (visit_as_update(rows, commit, visit, arg))
		return;
	visit_side(rows, CHANGE_DELETE, commit, visit, arg);
	visit_side(rows, CHANGE_INSERT, commit, visit, arg);
}

static void
visit_through_view(ChangeSort *sort, const StreamRange *range, ChangeVisitor visit, void *arg)
{
	const StreamSource *source = sort->source;
	TupleDesc time_desc = CreateTemplateTupleDesc(1);
	LabelledChanges labelled = {sort};
	HashSort *sorted;
	bool has_row;

	TupleDescInitEntry(time_desc, 1, NULL, TIMESTAMPTZOID, -1, 0);
	labelled.commits = rowset_create(time_desc);
	for (int root = 0; root < list_length(source->roots); root++)
		labelled.rows = lappend(labelled.rows, rowset_create(columns_of_root(source, root)));
	visit_sorted(sort, label_change, &labelled);
	sorted = apply_view(source, range, &labelled);

	has_row = hashsort_next(sorted);
	rowset_rewind(labelled.commits);
	for (int64 number = 1; has_row && rowset_next(labelled.commits); number++)
	{
		MemoryContext caller;
		RowSet *rows;

		if (sorted->hash != number)
			continue;
		caller = MemoryContextSwitchTo(sort->scratch);
		rows = rowset_create(source->desc);
		MemoryContextSwitchTo(caller);
		for (; has_row && sorted->hash == number; has_row = hashsort_next(sorted))
			rowset_add(rows, sorted->values, sorted->nulls, sorted->weight);
		MemoryContextSwitchTo(sort->scratch);
		visit_view_change(rows, (LogCommit){.time = DatumGetTimestampTz(labelled.commits->values[0])}, visit, arg);
		MemoryContextSwitchTo(caller);
		rowset_free(rows);
		MemoryContextReset(sort->scratch);
	}
	if (has_row)
		elog(ERROR, "a row of stream %u belongs to no change", source->stream->relid);
	hashsort_end(sorted);
	rowset_free(labelled.commits);
}

void
ordered_read(const StreamSource *source, const StreamRange *range, ChangeVisitor visit, void *arg)
{
	ChangeSort sort = sort_begin(source);
	ListCell *cell;

	Assert(source->stream->every_change);

	foreach(cell, source->roots)
	{
		sort.root = foreach_current_index(cell);
		sort.is_logged = false;
		saved_read_root(source->stream->relid, lfirst(cell), range->log_snapshot, sort_change, &sort);
		sort.is_logged = true;
		range_read(range, lfirst(cell), sort_change, &sort);
	}
	if (source->plan != NULL)
		visit_through_view(&sort, range, visit, arg);
	else
		visit_sorted(&sort, visit, arg);
	tuplesort_end(sort.sort);
	ExecDropSingleTupleTableSlot(sort.input);
	MemoryContextDelete(sort.scratch);
}
