/*
 * output.c
 *	  Turn net changes into a stream's rows.
 *
 * A net change is a row with a weight: so many copies were added or, if it is negative,
 * removed.  A removal and an addition with the same row ID are an update.  To bring the
 * two together, the changes are sorted by the high half of their IDs, which spills past
 * work_mem.  Among equal halves the additions come first, so each waits as a "pending
 * insert" until the removals have had their chance to match it.  Changes without any
 * removal need no sort.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "compat.h"
#include "delta/hashsort.h"
#include "stream/declaration.h"
#include "stream/output.h"
#include "stream/virtual.h"

/* The length of metadata$row_id, which is in hexadecimal. */
#define ROW_ID_LENGTH (2 * sizeof(RowId))

typedef struct StreamOutput
{
	ReturnSetInfo *result;
	TupleDesc desc; /* the stream's columns, without the metadata */
	RowIdState *row_ids;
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
} StreamOutput;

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
 * Emit the sort's current row, a removal: as updates as far as pending inserts have its
 * ID, and as plain deletes beyond that.  Returns the pending inserts that are left.
 */
static List *
emit_removal(StreamOutput *output, const HashSort *sort, RowId id, List *pending)
{
	int64 copies = -sort->weight;

	for (int i = list_length(pending) - 1; i >= 0 && copies > 0; i--)
	{
		PendingInsert *pending_insert = list_nth(pending, i);
		int64 updates = Min(copies, pending_insert->copies);

		if (pending_insert->id.low != id.low)
			continue;
		load_values(output, sort->values, sort->nulls);
		emit(output, output->delete, true, id, output->collapse_updates ? 0 : updates);
		heap_deform_tuple(pending_insert->row, output->desc, output->values, output->nulls);
		emit(output, output->collapse_updates ? output->update : output->insert, true, id, updates);
		copies -= updates;
		pending_insert->copies -= updates;
		if (pending_insert->copies == 0)
			pending = list_delete_nth_cell(pending, i);
	}
	load_values(output, sort->values, sort->nulls);
	emit(output, output->delete, false, id, copies);
	return pending;
}

/* Copy the sort's current row, an addition, into "context", and append it to the list. */
static List *
add_pending_insert(const StreamOutput *output, const HashSort *sort, RowId id, List *pending, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	PendingInsert *pending_insert = palloc(sizeof(PendingInsert));

	*pending_insert = (PendingInsert){id, heap_form_tuple(output->desc, sort->values, sort->nulls), sort->weight};
	pending = lappend(pending, pending_insert);
	MemoryContextSwitchTo(caller);
	return pending;
}

/* Emit all the sorted changes, one group of equal hashes after another. */
static void
emit_sorted(StreamOutput *output, HashSort *sort)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "rows of an ID", ALLOCSET_DEFAULT_SIZES);
	List *pending = NIL;
	int64 hash = 0;

	while (hashsort_next(sort))
	{
		RowId id = row_ids_find(output->row_ids, sort->values, sort->nulls, sort->weight > 0);

		if (sort->hash != hash)
		{
			emit_pending_inserts(output, pending);
			MemoryContextReset(context);
			pending = NIL;
			hash = sort->hash;
		}
		pending = sort->weight > 0 ? add_pending_insert(output, sort, id, pending, context)
								   : emit_removal(output, sort, id, pending);
	}
	emit_pending_inserts(output, pending);
	MemoryContextDelete(context);
}

void
output_stream_rows(ReturnSetInfo *result, RowSet *changes, RowIdState *row_ids, const StreamSource *source)
{
	StreamOutput output = {result, CreateTemplateTupleDesc(changes->ncolumns), row_ids, source->stream->collapse_updates,
						   virtual_begin(source->virtual_columns, source->desc),
						   CStringGetTextDatum("INSERT"), CStringGetTextDatum("DELETE"), CStringGetTextDatum("UPDATE")};
	HashSort *sort = changes->has_removals ? hashsort_begin(changes->desc, changes->ncolumns) : NULL;

	for (int i = 1; i <= changes->ncolumns; i++)
		TupleDescCopyEntry(output.desc, (AttrNumber) i, changes->desc, (AttrNumber) i);
	output.row_id = palloc(VARHDRSZ + ROW_ID_LENGTH);
	SET_VARSIZE(output.row_id, VARHDRSZ + ROW_ID_LENGTH);
	output.values = palloc0((changes->ncolumns + METADATA_COLUMNS) * sizeof(Datum));
	output.nulls = palloc0((changes->ncolumns + METADATA_COLUMNS) * sizeof(bool));

	for (rowset_rewind(changes); rowset_next(changes);)
	{
		RowId id = row_ids_find(row_ids, changes->values, changes->nulls, changes->weight > 0);

		if (sort != NULL)
			hashsort_add(sort, (int64) id.high, changes->values, changes->nulls, changes->weight);
		else
		{
			load_values(&output, changes->values, changes->nulls);
			emit(&output, output.insert, false, id, changes->weight);
		}
	}
	rowset_free(changes);
	if (sort == NULL)
		return;
	emit_sorted(&output, sort);
	hashsort_end(sort);
}
