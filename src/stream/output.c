/*
 * output.c
 *	  Turn net changes into a stream's rows.
 *
 * A removal and an addition with the same row ID are an update.  Sorting by the
 * ID brings them together, and spills.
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

#define ROW_ID_LENGTH (2 * sizeof(RowId))

typedef struct Output
{
	ReturnSetInfo *result;
	TupleDesc desc; /* without the metadata */
	Identities *identities;
	bool collapse_updates;
	VirtualColumns *virtual_columns; /* or NULL */

	Datum insert;
	Datum delete;
	Datum update;
	text *row_id;
	Datum *values;
	bool *nulls;
} Output;

/* An added row that a removal may yet make an update. */
typedef struct Addition
{
	RowId id;
	HeapTuple row;
	int64 copies;
} Addition;

/* Of the row in output->values. */
static void
emit(Output *output, Datum action, bool is_update, RowId id, int64 copies)
{
	Datum *metadata = output->values + output->desc->natts;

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
load_values(Output *output, const Datum *values, const bool *nulls)
{
	memcpy(output->values, values, output->desc->natts * sizeof(Datum));
	memcpy(output->nulls, nulls, output->desc->natts * sizeof(bool));
}

static void
emit_additions(Output *output, List *additions)
{
	ListCell *cell;

	foreach(cell, additions)
	{
		const Addition *addition = lfirst(cell);

		heap_deform_tuple(addition->row, output->desc, output->values, output->nulls);
		emit(output, output->insert, false, addition->id, addition->copies);
	}
}

/* Returns the additions that are left. */
static List *
emit_removal(Output *output, const HashSort *sort, RowId id, List *additions)
{
	int64 copies = -sort->weight;

	for (int i = list_length(additions) - 1; i >= 0 && copies > 0; i--)
	{
		Addition *addition = list_nth(additions, i);
		int64 updates = Min(copies, addition->copies);

		if (addition->id.low != id.low)
			continue;
		load_values(output, sort->values, sort->nulls);
		emit(output, output->delete, true, id, output->collapse_updates ? 0 : updates);
		heap_deform_tuple(addition->row, output->desc, output->values, output->nulls);
		emit(output, output->collapse_updates ? output->update : output->insert, true, id, updates);
		copies -= updates;
		addition->copies -= updates;
		if (addition->copies == 0)
			additions = list_delete_nth_cell(additions, i);
	}
	load_values(output, sort->values, sort->nulls);
	emit(output, output->delete, false, id, copies);
	return additions;
}

static List *
hold_addition(const Output *output, const HashSort *sort, RowId id, List *additions, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	Addition *addition = palloc(sizeof(Addition));

	*addition = (Addition){id, heap_form_tuple(output->desc, sort->values, sort->nulls), sort->weight};
	additions = lappend(additions, addition);
	MemoryContextSwitchTo(caller);
	return additions;
}

static void
emit_sorted(Output *output, HashSort *sort)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "rows of an ID", ALLOCSET_DEFAULT_SIZES);
	List *additions = NIL;
	int64 hash = 0;

	while (hashsort_next(sort))
	{
		RowId id = row_ids_find(output->identities, sort->values, sort->nulls, sort->weight > 0);

		if (sort->hash != hash)
		{
			emit_additions(output, additions);
			MemoryContextReset(context);
			additions = NIL;
			hash = sort->hash;
		}
		additions = sort->weight > 0 ? hold_addition(output, sort, id, additions, context)
									 : emit_removal(output, sort, id, additions);
	}
	emit_additions(output, additions);
	MemoryContextDelete(context);
}

void
output_stream_rows(ReturnSetInfo *result, RowSet *changes, Identities *identities, const Source *source)
{
	Output output = {result, CreateTemplateTupleDesc(changes->ncolumns), identities, source->stream->collapse_updates,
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
		RowId id = row_ids_find(identities, changes->values, changes->nulls, changes->weight > 0);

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
