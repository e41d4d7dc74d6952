/*
 * result_pending.c
 *	  A few weighted rows in memory, waiting to be matched with stored rows by
 *	  their images.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/memutils.h"

#include "delta/image.h"
#include "refresh/result_pending.h"

typedef struct PendingRow
{
	StringInfo image;
	HeapTuple row;
	int64 copies;
	uint32 hash;
	char status;
} PendingRow;

#define SH_PREFIX pendingtable
#define SH_ELEMENT_TYPE PendingRow
#define SH_KEY_TYPE StringInfo
#define SH_KEY image
#define SH_HASH_KEY(table, key) ((uint32) image_hash(key))
#define SH_EQUAL(table, a, b) image_equal(a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) ((entry)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

PendingRows *
pending_create(TupleDesc desc)
{
	PendingRows *pending = palloc0(sizeof(PendingRows));

	pending->desc = desc;
	pending->row_context = AllocSetContextCreate(CurrentMemoryContext, "pending rows",
												 ALLOCSET_DEFAULT_SIZES);
	pending->scratch = AllocSetContextCreate(CurrentMemoryContext, "row image",
											 ALLOCSET_DEFAULT_SIZES);
	initStringInfo(&pending->image);
	return pending;
}

void
pending_free(PendingRows *pending)
{
	MemoryContextDelete(pending->row_context);
	MemoryContextDelete(pending->scratch);
	pfree(pending->image.data);
	pfree(pending);
}

/* Valid until the next call. */
static StringInfo
compute_image(PendingRows *pending, const Datum *values, const bool *nulls)
{
	MemoryContext caller = MemoryContextSwitchTo(pending->scratch);

	image_of_row(&pending->image, pending->desc, pending->desc->natts, values, nulls);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(pending->scratch);
	return &pending->image;
}

int64
pending_hash(PendingRows *pending, const Datum *values, const bool *nulls)
{
	return image_hash(compute_image(pending, values, nulls));
}

void
pending_add(PendingRows *pending, Datum *values, bool *nulls, int64 copies)
{
	StringInfo image = compute_image(pending, values, nulls);
	MemoryContext caller = MemoryContextSwitchTo(pending->row_context);
	PendingRow *entry;
	bool found;

	if (pending->table == NULL)
		pending->table = pendingtable_create(pending->row_context, 2, NULL);
	entry = pendingtable_insert(pending->table, image, &found);
	if (!found)
	{
		entry->image = palloc(sizeof(StringInfoData));
		*entry->image = *image;
		entry->image->data = memcpy(palloc(image->len), image->data, image->len);
		entry->row = heap_form_tuple(pending->desc, values, nulls);
		entry->copies = 0;
		pending->bytes = MemoryContextMemAllocated(pending->row_context, false);
	}
	entry->copies += copies;
	pending->copies += copies;
	MemoryContextSwitchTo(caller);
}

bool
pending_take(PendingRows *pending, const Datum *values, const bool *nulls)
{
	PendingRow *entry;

	if (pending->copies == 0)
		return false;
	entry = pendingtable_lookup(pending->table, compute_image(pending, values, nulls));
	if (entry == NULL || entry->copies == 0)
		return false;
	entry->copies--;
	pending->copies--;
	return true;
}

void
pending_flush(PendingRows *pending, RowSet *unmatched)
{
	if (pending->copies > 0)
	{
		pendingtable_iterator iterator;
		PendingRow *entry;

		pendingtable_start_iterate(pending->table, &iterator);
		while ((entry = pendingtable_iterate(pending->table, &iterator)) != NULL)
		{
			heap_deform_tuple(entry->row, pending->desc, unmatched->values, unmatched->nulls);
			rowset_add(unmatched, unmatched->values, unmatched->nulls, entry->copies);
		}
	}
	MemoryContextReset(pending->row_context);
	pending->table = NULL;
	pending->copies = 0;
	pending->bytes = 0;
}
