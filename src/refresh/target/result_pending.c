/*
 * result_pending.c
 *	  Rows in memory that wait to be matched with the table's stored rows.
 *
 * Rows match if their images are the same (delta/image.h).  They are hashed and sorted only when a
 * stored row must be sought among several, since most keys have just one.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "delta/image.h"
#include "refresh/target/result_pending.h"

PendingRows *
pending_create(TupleDesc desc)
{
	PendingRows *pending = palloc0(sizeof(PendingRows));

	held_init(&pending->held, desc, desc->natts);
	pending->scratch = AllocSetContextCreate(CurrentMemoryContext, "row image", ALLOCSET_DEFAULT_SIZES);
	return pending;
}

void
pending_free(PendingRows *pending)
{
	held_clear(&pending->held);
	MemoryContextDelete(pending->scratch);
	pfree(pending);
}

int64
pending_hash(PendingRows *pending, const Datum *values, const bool *nulls)
{
	MemoryContext caller = MemoryContextSwitchTo(pending->scratch);
	int64 hash = image_quick_hash(pending->held.desc, pending->held.ncolumns, values, nulls);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(pending->scratch);
	return hash;
}

static bool
matches(PendingRows *pending, const HeldRow *row, const Datum *values, const bool *nulls)
{
	MemoryContext caller = MemoryContextSwitchTo(pending->scratch);
	bool same = held_is_same(&pending->held, row, values, nulls);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(pending->scratch);
	return same;
}

void
pending_add(PendingRows *pending, const Datum *values, const bool *nulls, int64 copies)
{
	HeldRows *held = &pending->held;

	Assert(copies > 0);

	if (held->count > 0 && matches(pending, &held->rows[held->count - 1], values, nulls))
		held->rows[held->count - 1].weight += copies;
	else
		held_add(held, values, nulls, NULL, copies);
	pending->copies += copies;
	pending->sorted = false;
}

bool
pending_is_full(const PendingRows *pending)
{
	return held_should_spill(&pending->held);
}

/*
 * Sort the rows if need be, and return the first whose hash is not below "hash", or else the end of
 * the array.
 */
static HeldRow *
seek_hash(PendingRows *pending, int64 hash)
{
	HeldRows *held = &pending->held;
	int low = 0;

	if (!pending->sorted)
	{
		for (HeldRow *row = held->rows; row < held->rows + held->count; row++)
			row->hash = pending_hash(pending, row->values, held_nulls(held, row));
		held_sort(held);
		pending->sorted = true;
	}
	for (int high = held->count; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (held->rows[middle].hash < hash)
			low = middle + 1;
		else
			high = middle;
	}
	return &held->rows[low];
}

/* Take one copy of "row", if it has any left and matches the given row. */
static bool
take_from(PendingRows *pending, HeldRow *row, const Datum *values, const bool *nulls)
{
	if (row->weight == 0 || !matches(pending, row, values, nulls))
		return false;
	Assert(row->weight > 0 && row->weight <= pending->copies);
	row->weight--;
	pending->copies--;
	return true;
}

bool
pending_take(PendingRows *pending, const Datum *values, const bool *nulls)
{
	HeldRows *held = &pending->held;
	int64 hash;

	if (pending->copies == 0)
		return false;
	if (held->count == 1)
		return take_from(pending, held->rows, values, nulls);

	hash = pending_hash(pending, values, nulls);
	for (HeldRow *row = seek_hash(pending, hash); row < held->rows + held->count && row->hash == hash; row++)
		if (take_from(pending, row, values, nulls))
			return true;
	return false;
}

void
pending_flush(PendingRows *pending, RowSet *unmatched)
{
	HeldRows *held = &pending->held;

	for (int i = 0; i < held->count; i++)
		rowset_add(unmatched, held->rows[i].values, held_nulls(held, &held->rows[i]), held->rows[i].weight);
	held_reuse(held);
	pending->copies = 0;
}
