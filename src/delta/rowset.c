/*
 * rowset.c
 *	  Multisets of weighted rows, the form in which changes travel.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "delta/hashsort.h"
#include "delta/image.h"
#include "delta/rowset.h"

/* One image among the rows of a hash, and the sum of its weights. */
typedef struct Tally
{
	StringInfoData image;
	HeapTuple row;
	int64 weight;
} Tally;

RowSet *
rowset_create(TupleDesc columns)
{
	RowSet *set = palloc0(sizeof(RowSet));

	set->ncolumns = columns->natts;
	set->desc = CreateTemplateTupleDesc(columns->natts + 1);
	for (int i = 1; i <= columns->natts; i++)
		TupleDescCopyEntry(set->desc, i, columns, i);
	TupleDescInitBuiltinEntry(set->desc, columns->natts + 1, "weight", INT8OID, -1, 0);

	set->store = tuplestore_begin_heap(false, false, work_mem);
	set->slot = MakeSingleTupleTableSlot(set->desc, &TTSOpsMinimalTuple);
	set->values = set->slot->tts_values;
	set->nulls = set->slot->tts_isnull;
	return set;
}

void
rowset_free(RowSet *set)
{
	ExecDropSingleTupleTableSlot(set->slot);
	tuplestore_end(set->store);
	FreeTupleDesc(set->desc);
	pfree(set);
}

void
rowset_add(RowSet *set, const Datum *values, const bool *nulls, int64 weight)
{
	rowset_add_picked(set, values, nulls, NULL, weight);
}

void
rowset_add_picked(RowSet *set, const Datum *values, const bool *nulls, const int *positions, int64 weight)
{
	Datum all_values[MaxTupleAttributeNumber + 1];
	bool all_nulls[MaxTupleAttributeNumber + 1];

	if (weight == 0)
		return;
	for (int i = 0; i < set->ncolumns; i++)
	{
		int position = positions != NULL ? positions[i] : i;

		all_values[i] = values[position];
		all_nulls[i] = nulls[position];
	}
	all_values[set->ncolumns] = Int64GetDatum(weight);
	all_nulls[set->ncolumns] = false;
	tuplestore_putvalues(set->store, set->desc, all_values, all_nulls);
	set->count++;
	set->has_removals |= weight < 0;
}

void
rowset_add_columns(RowSet *set, RowSet *from, const int *positions)
{
	for (rowset_rewind(from); rowset_next(from);)
		rowset_add_picked(set, from->values, from->nulls, positions, from->weight);
}

void
rowset_rewind(RowSet *set)
{
	/* Statements that scanned the set left read pointers of their own. */
	tuplestore_select_read_pointer(set->store, 0);
	tuplestore_rescan(set->store);
}

bool
rowset_next(RowSet *set)
{
	/* A row read back from disk must outlive a reset of the caller's context. */
	MemoryContext caller = MemoryContextSwitchTo(set->slot->tts_mcxt);
	bool found;

	CHECK_FOR_INTERRUPTS();
	tuplestore_select_read_pointer(set->store, 0);
	found = tuplestore_gettupleslot(set->store, true, false, set->slot);
	MemoryContextSwitchTo(caller);
	if (found)
	{
		slot_getallattrs(set->slot);
		set->weight = DatumGetInt64(set->values[set->ncolumns]);
	}
	return found;
}

/* Sort a set's rows by the hash of their images, and leave the set empty. */
static HashSort *
drain_by_image(RowSet *set, MemoryContext scratch)
{
	HashSort *sort = hashsort_begin(set->desc, set->ncolumns);
	StringInfoData image;

	initStringInfo(&image);
	for (rowset_rewind(set); rowset_next(set);)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		image_of_row(&image, set->desc, set->ncolumns, set->values, set->nulls);
		MemoryContextSwitchTo(caller);
		hashsort_add(sort, image_hash(&image), set->values, set->nulls, set->weight);
		MemoryContextReset(scratch);
	}
	pfree(image.data);
	tuplestore_clear(set->store);
	set->count = 0;
	set->has_removals = false;
	return sort;
}

/* Count the sort's current row, whose image is given.  Allocates in the current context. */
static List *
tally_row(List *tallies, const StringInfoData *image, TupleDesc columns, const HashSort *sort)
{
	ListCell *cell;
	Tally *tally;

	foreach(cell, tallies)
	{
		tally = lfirst(cell);
		if (image_equal(&tally->image, image))
		{
			tally->weight += sort->weight;
			return tallies;
		}
	}
	tally = palloc(sizeof(Tally));
	tally->image = *image;
	tally->image.data = memcpy(palloc(image->len), image->data, image->len);
	tally->row = heap_form_tuple(columns, sort->values, sort->nulls);
	tally->weight = sort->weight;
	return lappend(tallies, tally);
}

static void
add_tallies(RowSet *set, List *tallies, TupleDesc columns)
{
	ListCell *cell;

	foreach(cell, tallies)
	{
		Tally *tally = lfirst(cell);

		heap_deform_tuple(tally->row, columns, set->values, set->nulls);
		rowset_add(set, set->values, set->nulls, tally->weight);
	}
}

static void
refill_consolidated(RowSet *set, HashSort *sort, MemoryContext scratch)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext run = AllocSetContextCreate(caller, "rows of a hash", ALLOCSET_DEFAULT_SIZES);
	TupleDesc columns = CreateTemplateTupleDesc(set->ncolumns);
	StringInfoData image;
	List *tallies = NIL;
	int64 run_hash = 0;

	for (int i = 1; i <= set->ncolumns; i++)
		TupleDescCopyEntry(columns, i, set->desc, i);
	initStringInfo(&image);
	while (hashsort_next(sort))
	{
		if (sort->hash != run_hash)
		{
			add_tallies(set, tallies, columns);
			MemoryContextReset(run);
			tallies = NIL;
			run_hash = sort->hash;
		}
		MemoryContextSwitchTo(scratch);
		image_of_row(&image, set->desc, set->ncolumns, sort->values, sort->nulls);
		MemoryContextSwitchTo(run);
		tallies = tally_row(tallies, &image, columns, sort);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	add_tallies(set, tallies, columns);
	MemoryContextDelete(run);
	FreeTupleDesc(columns);
	pfree(image.data);
}

RowSet *
rowset_consolidate(RowSet *set)
{
	MemoryContext scratch;
	HashSort *sort;

	if (set->count < 2)
		return set;

	scratch = AllocSetContextCreate(CurrentMemoryContext, "row image", ALLOCSET_DEFAULT_SIZES);
	sort = drain_by_image(set, scratch);
	refill_consolidated(set, sort, scratch);
	hashsort_end(sort);
	MemoryContextDelete(scratch);
	rowset_rewind(set);
	return set;
}
