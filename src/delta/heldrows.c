/*
 * heldrows.c
 *	  Weighted rows in memory, as arrays of datums.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/memutils.h"

#include "delta/heldrows.h"
#include "delta/image.h"

#define FIRST_CAPACITY 64

/* Values are packed into pieces of this size, as they are never freed singly. */
#define PIECE_BYTES 4096

/* The array of rows must be able to double within one allocation. */
#define MAX_ROWS ((int) (MaxAllocSize / sizeof(HeldRow) / 2))

static inline int
compare_rows(const HeldRow *a, const HeldRow *b)
{
	if (a->hash != b->hash)
		return a->hash < b->hash ? -1 : 1;
	return (a->weight < b->weight) - (a->weight > b->weight);
}

#define ST_SORT sort_held_rows
#define ST_ELEMENT_TYPE HeldRow
#define ST_COMPARE(a, b) compare_rows(a, b)
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

void
held_init(HeldRows *held, TupleDesc desc, int ncolumns)
{
	Assert(ncolumns >= 0 && ncolumns <= desc->natts);
	*held = (HeldRows){.desc = desc, .ncolumns = ncolumns, .parent = CurrentMemoryContext};
}

void
held_clear(HeldRows *held)
{
	if (held->memory != NULL)
		MemoryContextDelete(held->memory);
	*held = (HeldRows){.desc = held->desc, .ncolumns = held->ncolumns, .parent = held->parent};
}

void
held_reuse(HeldRows *held)
{
	held->count = 0;
	if (held->bytes > PIECE_BYTES)
		held_clear(held);
}

/* Allocate from the newest piece, or start another.  A large value gets a chunk of its own. */
static void *
allocate_bytes(HeldRows *held, Size size)
{
	Assert(held->memory != NULL);
	size = MAXALIGN(size);
	held->bytes += size;
	if (size > PIECE_BYTES / 4)
		return MemoryContextAlloc(held->memory, size);
	if (size >= held->free_bytes)
	{
		held->free = MemoryContextAlloc(held->memory, PIECE_BYTES);
		held->free_bytes = PIECE_BYTES;
	}
	held->free += size;
	held->free_bytes -= size;
	return held->free - size;
}

/* Copy a value that is passed by reference, and flatten it if it is expanded.  "length" is its typlen. */
static Datum
copy_value(HeldRows *held, Datum value, int length)
{
	const char *bytes = DatumGetPointer(value);
	Size size;

	if (length == -1 && VARATT_IS_EXTERNAL_EXPANDED(bytes))
	{
		void *flat = allocate_bytes(held, size = EOH_get_flat_size(DatumGetEOHP(value)));

		EOH_flatten_into(DatumGetEOHP(value), flat, size);
		return PointerGetDatum(flat);
	}
	size = length == -1 ? VARSIZE_ANY(bytes) : datumGetSize(value, false, length);
	return PointerGetDatum(memcpy(allocate_bytes(held, size), bytes, size));
}

static HeldRow *
new_row(HeldRows *held)
{
	if (held->memory == NULL)
	{
		held->memory = AllocSetContextCreate(held->parent, "held rows", ALLOCSET_DEFAULT_SIZES);
		held->capacity = FIRST_CAPACITY;
		held->rows = MemoryContextAlloc(held->memory, held->capacity * sizeof(HeldRow));
	}
	else if (held->count == held->capacity)
	{
		held->bytes += held->capacity * sizeof(HeldRow);
		held->capacity *= 2;
		held->rows = repalloc(held->rows, held->capacity * sizeof(HeldRow));
	}
	Assert(held->count < held->capacity);
	return &held->rows[held->count++];
}

HeldRow *
held_add(HeldRows *held, const Datum *values, const bool *nulls, const int *positions, int64 weight)
{
	HeldRow *row = new_row(held);
	bool *own_nulls;

	row->weight = weight;
	row->values = allocate_bytes(held, held->ncolumns * (sizeof(Datum) + sizeof(bool)));
	own_nulls = held_nulls(held, row);
	for (int i = 0; i < held->ncolumns; i++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(held->desc, i);
		int position = positions != NULL ? positions[i] : i;

		own_nulls[i] = nulls[position];
		if (own_nulls[i])
			row->values[i] = (Datum) 0;
		else
			row->values[i] = column->attbyval ? values[position] : copy_value(held, values[position], column->attlen);
	}
	return row;
}

bool
held_should_spill(const HeldRows *held)
{
	return held->bytes > (Size) work_mem * 1024 || held->count >= MAX_ROWS;
}

void
held_sort(HeldRows *held)
{
	if (held->count > 1)
		sort_held_rows(held->rows, held->count);
}

bool
held_is_same(const HeldRows *held, const HeldRow *row, const Datum *values, const bool *nulls)
{
	return image_same_row(held->desc, held->ncolumns, row->values, held_nulls(held, row), values, nulls);
}
