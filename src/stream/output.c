/*
 * output.c
 *	  Turn changes into a stream's rows.
 *
 * A net change is a row with a weight: so many copies were added or, if it is negative,
 * removed.  A removal and an addition with the same row ID are an update.  To bring the
 * two together, the changes are sorted by the high half of their IDs, which spills past
 * work_mem.  Among equal halves the additions come first, so each waits as a "pending
 * insert" until the removals have had their chance to match it.  Where equal keys can have
 * different IDs (key.h), the changes are sorted by their keys instead.  Changes without any
 * removal need no sort.
 *
 * With every_change, the changes come one by one, and each tells whether it is an update.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "delta/hashsort.h"
#include "stream/declaration.h"
#include "stream/key.h"
#include "stream/ordered.h"
#include "stream/output.h"
#include "stream/virtual.h"

/* The length of metadata$row_id, which is in hexadecimal. */
#define ROW_ID_LENGTH (2 * sizeof(RowId))

struct StreamOutput
{
	ReturnSetInfo *result;
	TupleDesc desc; /* the stream's columns, without the metadata */
	RowIdState *row_ids;
	KeyOrder *key_order; /* or NULL */
	bool collapse_updates;
	VirtualColumns *virtual_columns; /* or NULL */

	/* The values of metadata$action. */
	Datum insert;
	Datum delete;
	Datum update;

	/* The row that is being emitted.  The arrays have room for the metadata. */
	text *row_id;
	Datum *values;
	bool *nulls;

	/* For every_change alone. */
	bool every_change;
	TimestampTz commit_time; /* of the change that is being emitted; 0 if it is unknown */
	int64 sequence;			 /* of the last row */
	List *split_updates;	 /* SplitUpdates, one for each depth of triggers at most */
	MemoryContext context;	 /* holds that list */
};

/* The delete of an update that came in two halves, until the insert comes. */
typedef struct SplitUpdate
{
	XLogRecPtr lsn;
	HeapTuple old_row;
} SplitUpdate;

/* An added row that a removal with the same ID may yet make an update. */
typedef struct PendingInsert
{
	RowId id;
	HeapTuple row;
	int64 copies; /* that no removal has matched */
} PendingInsert;

/* Add "copies" of the row in output->values to the result, with this metadata. */
static void
emit(StreamOutput *output, Datum action, bool is_update, RowId id, int64 copies)
{
	Datum *metadata = output->values + output->desc->natts;

	Assert(copies >= 0);

	if (output->virtual_columns != NULL && copies > 0)
		virtual_fill(output->virtual_columns, output->values, output->nulls);
	hex_encode((const char *) &id, sizeof(id), VARDATA(output->row_id));
	metadata[0] = action;
	metadata[1] = BoolGetDatum(is_update);
	metadata[2] = PointerGetDatum(output->row_id);
	for (; copies > 0; copies--)
	{
		CHECK_FOR_INTERRUPTS();
		if (output->every_change)
		{
			metadata[3] = TimestampTzGetDatum(output->commit_time);
			output->nulls[output->desc->natts + 3] = output->commit_time == 0;
			metadata[4] = Int64GetDatum(++output->sequence);
		}
		tuplestore_putvalues(output->result->setResult, output->result->setDesc, output->values, output->nulls);
	}
}

static void
load_values(StreamOutput *output, const Datum *values, const bool *nulls)
{
	memcpy(output->values, values, output->desc->natts * sizeof(Datum));
	memcpy(output->nulls, nulls, output->desc->natts * sizeof(bool));
}

static void
emit_pending_inserts(StreamOutput *output, List *pending)
{
	ListCell *cell;

	foreach(cell, pending)
	{
		const PendingInsert *pending_insert = lfirst(cell);

		heap_deform_tuple(pending_insert->row, output->desc, output->values, output->nulls);
		emit(output, output->insert, false, pending_insert->id, pending_insert->copies);
	}
}

/*
 * Emit a removal: as updates as far as pending inserts match it, and as plain deletes beyond
 * that.  With a KeyOrder they all match, since they have its key.  Returns those that are left.
 */
static List *
emit_removal(StreamOutput *output, const Datum *values, const bool *nulls, int64 copies, RowId id, List *pending)
{
	for (int i = list_length(pending) - 1; i >= 0 && copies > 0; i--)
	{
		PendingInsert *pending_insert = list_nth(pending, i);
		int64 updates = Min(copies, pending_insert->copies);

		if (output->key_order == NULL && pending_insert->id.low != id.low)
			continue;
		load_values(output, values, nulls);
		emit(output, output->delete, true, id, output->collapse_updates ? 0 : updates);
		heap_deform_tuple(pending_insert->row, output->desc, output->values, output->nulls);
		emit(output, output->collapse_updates ? output->update : output->insert, true, id, updates);
		copies -= updates;
		pending_insert->copies -= updates;
		if (pending_insert->copies == 0)
			pending = list_delete_nth_cell(pending, i);
	}
	load_values(output, values, nulls);
	emit(output, output->delete, false, id, copies);
	return pending;
}

/*
 * Take the next row of a group of sorted changes.  An addition is copied into "context", and waits.
 * Returns the group's pending inserts.
 */
static List *
take_sorted_row(StreamOutput *output, Datum *values, bool *nulls, int64 weight, List *pending, MemoryContext context)
{
	RowId id = row_ids_find(output->row_ids, values, nulls, weight > 0);
	MemoryContext caller;
	PendingInsert *pending_insert;

	if (weight < 0)
		return emit_removal(output, values, nulls, -weight, id, pending);
	caller = MemoryContextSwitchTo(context);
	pending_insert = palloc(sizeof(PendingInsert));
	*pending_insert = (PendingInsert){id, heap_form_tuple(output->desc, values, nulls), weight};
	pending = lappend(pending, pending_insert);
	MemoryContextSwitchTo(caller);
	return pending;
}

/* Emit the changes, one group of equal hashes after another.  Frees "changes". */
static void
emit_by_hash(StreamOutput *output, RowSet *changes, MemoryContext context)
{
	HashSort *sort = hashsort_begin(changes->desc, changes->ncolumns);
	List *pending = NIL;
	int64 hash = 0;

	for (rowset_rewind(changes); rowset_next(changes);)
		hashsort_add(sort, (int64) row_ids_find(output->row_ids, changes->values, changes->nulls, changes->weight > 0).high,
					 changes->values, changes->nulls, changes->weight);
	rowset_free(changes);
	while (hashsort_next(sort))
	{
		if (sort->hash != hash)
		{
			emit_pending_inserts(output, pending);
			MemoryContextReset(context);
			pending = NIL;
			hash = sort->hash;
		}
		pending = take_sorted_row(output, sort->values, sort->nulls, sort->weight, pending, context);
	}
	emit_pending_inserts(output, pending);
	hashsort_end(sort);
}

/* Emit the set's current row as plain inserts or deletes. */
static void
emit_unpaired(StreamOutput *output, const RowSet *changes)
{
	bool is_new = changes->weight > 0;

	load_values(output, changes->values, changes->nulls);
	emit(output, is_new ? output->insert : output->delete, false, row_ids_find(output->row_ids, changes->values, changes->nulls, is_new),
		 is_new ? changes->weight : -changes->weight);
}

/* Sort the changes by key, and free them.  Those with a NULL in the key are emitted instead. */
static Tuplesortstate *
sort_by_key(StreamOutput *output, RowSet *changes, TupleDesc desc)
{
	Tuplesortstate *sort = key_sort_begin(output->key_order, desc);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);

	for (rowset_rewind(changes); rowset_next(changes);)
	{
		if (key_has_null(output->key_order, changes->nulls))
		{
			emit_unpaired(output, changes);
			continue;
		}
		ExecClearTuple(slot);
		memcpy(slot->tts_values, changes->values, changes->ncolumns * sizeof(Datum));
		memcpy(slot->tts_isnull, changes->nulls, changes->ncolumns * sizeof(bool));
		slot->tts_values[changes->ncolumns] = Int64GetDatum(changes->weight);
		slot->tts_isnull[changes->ncolumns] = false;
		tuplesort_puttupleslot(sort, ExecStoreVirtualTuple(slot));
	}
	rowset_free(changes);
	ExecDropSingleTupleTableSlot(slot);
	tuplesort_performsort(sort);
	return sort;
}

/* Emit the changes, one group of equal keys after another.  Frees "changes". */
static void
emit_by_key(StreamOutput *output, RowSet *changes, MemoryContext context)
{
	TupleDesc desc = CreateTupleDescCopy(changes->desc);
	Tuplesortstate *sort = sort_by_key(output, changes, desc);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	TupleTableSlot *first = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple); /* of the group */
	List *pending = NIL;

	while (tuplesort_gettupleslot(sort, true, false, slot, NULL))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		if (TupIsNull(first) || !key_equal(output->key_order, first->tts_values, slot->tts_values))
		{
			emit_pending_inserts(output, pending);
			MemoryContextReset(context);
			pending = NIL;
			slot_getallattrs(ExecCopySlot(first, slot));
		}
		pending = take_sorted_row(output, slot->tts_values, slot->tts_isnull, DatumGetInt64(slot->tts_values[desc->natts - 1]),
								  pending, context);
	}
	emit_pending_inserts(output, pending);
	ExecDropSingleTupleTableSlot(first);
	ExecDropSingleTupleTableSlot(slot);
	tuplesort_end(sort);
}

StreamOutput *
output_begin(ReturnSetInfo *result, RowIdState *row_ids, const StreamSource *source, int64 last_sequence)
{
	StreamOutput *output = palloc(sizeof(StreamOutput));

	*output = (StreamOutput){result, source->desc, row_ids, key_order_create(source), source->stream->collapse_updates,
							 virtual_begin(source->virtual_columns, source->desc),
							 CStringGetTextDatum("INSERT"), CStringGetTextDatum("DELETE"), CStringGetTextDatum("UPDATE"),
							 .every_change = source->stream->every_change, .sequence = last_sequence, .context = CurrentMemoryContext};
	output->row_id = palloc(VARHDRSZ + ROW_ID_LENGTH);
	SET_VARSIZE(output->row_id, VARHDRSZ + ROW_ID_LENGTH);
	output->values = palloc0(result->setDesc->natts * sizeof(Datum));
	output->nulls = palloc0(result->setDesc->natts * sizeof(bool));
	return output;
}

void
output_net_changes(StreamOutput *output, RowSet *changes)
{
	MemoryContext context;

	if (!changes->has_removals)
	{
		for (rowset_rewind(changes); rowset_next(changes);)
			emit_unpaired(output, changes);
		rowset_free(changes);
		return;
	}
	context = AllocSetContextCreate(CurrentMemoryContext, "rows of an ID", ALLOCSET_DEFAULT_SIZES);
	if (output->key_order != NULL)
		emit_by_key(output, changes, context);
	else
		emit_by_hash(output, changes, context);
	MemoryContextDelete(context);
}

/*
 * Emit an update's new row, and its old one unless "old_is_shown".  An update that changes the key
 * is never collapsed, since one row could not tell the old key.
 */
static void
emit_update(StreamOutput *output, const LogChange *change, bool old_is_shown)
{
	RowId old_id = row_ids_find(output->row_ids, change->old_values, change->old_nulls, true);
	RowId new_id;
	bool keeps_key;
	bool collapses;

	row_ids_follow(output->row_ids, change);
	new_id = row_ids_find(output->row_ids, change->new_values, change->new_nulls, true);
	keeps_key = (old_id.high == new_id.high && old_id.low == new_id.low) ||
				(output->key_order != NULL && !key_has_null(output->key_order, change->old_nulls) &&
				 !key_has_null(output->key_order, change->new_nulls) && key_equal(output->key_order, change->old_values, change->new_values));
	collapses = output->collapse_updates && keeps_key && !old_is_shown;
	load_values(output, change->old_values, change->old_nulls);
	emit(output, output->delete, true, old_id, collapses || old_is_shown ? 0 : 1);
	load_values(output, change->new_values, change->new_nulls);
	emit(output, collapses ? output->update : output->insert, true, keeps_key ? old_id : new_id, 1);
}

static void
emit_first_half(StreamOutput *output, const LogChange *change)
{
	MemoryContext caller = MemoryContextSwitchTo(output->context);
	SplitUpdate *update = palloc(sizeof(SplitUpdate));

	*update = (SplitUpdate){change->lsn, heap_form_tuple(output->desc, change->old_values, change->old_nulls)};
	output->split_updates = lappend(output->split_updates, update);
	MemoryContextSwitchTo(caller);
	load_values(output, change->old_values, change->old_nulls);
	emit(output, output->delete, true, row_ids_find(output->row_ids, change->old_values, change->old_nulls, true), 1);
}

/* Returns false, and emits nothing, unless the insert's delete was emitted.  Split updates nest, so that is the last one. */
static bool
emit_second_half(StreamOutput *output, const LogChange *change)
{
	SplitUpdate *first = output->split_updates != NIL ? llast(output->split_updates) : NULL;
	LogChange update = *change;

	if (first == NULL || first->lsn != change->lsn)
		return false;
	update.kind = CHANGE_UPDATE;
	update.old_values = palloc(output->desc->natts * sizeof(Datum));
	update.old_nulls = palloc(output->desc->natts * sizeof(bool));
	heap_deform_tuple(first->old_row, output->desc, update.old_values, update.old_nulls);
	emit_update(output, &update, true);

	output->split_updates = list_delete_last(output->split_updates);
	pfree(update.old_values);
	pfree(update.old_nulls);
	pfree(first->old_row);
	pfree(first);
	return true;
}

void
output_change(const LogChange *change, void *arg)
{
	StreamOutput *output = arg;
	bool is_half = change->xid == SPLIT_UPDATE_XID;

	output->commit_time = change->commit.time;
	if (change->kind == CHANGE_UPDATE)
		emit_update(output, change, false);
	else if (change->kind == CHANGE_DELETE && is_half)
		emit_first_half(output, change);
	else if (change->kind == CHANGE_DELETE)
	{
		load_values(output, change->old_values, change->old_nulls);
		emit(output, output->delete, false, row_ids_find(output->row_ids, change->old_values, change->old_nulls, true), 1);
		row_ids_follow(output->row_ids, change);
	}
	else if (!is_half || !emit_second_half(output, change))
	{
		load_values(output, change->new_values, change->new_nulls);
		emit(output, output->insert, false, row_ids_find(output->row_ids, change->new_values, change->new_nulls, false), 1);
	}
}

int64
output_last_sequence(const StreamOutput *output)
{
	return output->sequence;
}
