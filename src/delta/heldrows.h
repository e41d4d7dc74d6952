/*
 * heldrows.h
 *	  Weighted rows in memory, as arrays of datums.
 *
 * A change passes through many sets and sorts.  Forming and deforming a tuple
 * at each would cost more than all the work that is done on it.
 */
#ifndef DT_DELTA_HELDROWS_H
#define DT_DELTA_HELDROWS_H

#include "access/tupdesc.h"

typedef struct HeldRow
{
	int64 hash; /* the holder's to use */
	int64 weight;
	Datum *values; /* followed by the nulls */
} HeldRow;

typedef struct HeldRows
{
	TupleDesc desc;
	int ncolumns;
	HeldRow *rows; /* the holder may reorder and remove them */
	int count;

	/* Private. */
	int capacity;
	Size bytes;
	MemoryContext parent;
	MemoryContext memory; /* NULL while there are no rows */
	char *free;
	Size free_bytes;
} HeldRows;

/* Keeps "desc", and uses its first "ncolumns" columns. */
extern void held_init(HeldRows *held, TupleDesc desc, int ncolumns);

/* Both drop the rows.  The second may keep a little memory for the next. */
extern void held_clear(HeldRows *held);
extern void held_reuse(HeldRows *held);

/* Copies the values.  Column i is taken from positions[i], unless that is NULL. */
extern HeldRow *held_add(HeldRows *held, const Datum *values, const bool *nulls, const int *positions, int64 weight);

/* Have they outgrown work_mem? */
extern bool held_should_spill(const HeldRows *held);

/* By hash, and then by falling weight. */
extern void held_sort(HeldRows *held);

/* Compares images, and may allocate in the current memory context. */
extern bool held_is_same(const HeldRows *held, const HeldRow *row, const Datum *values, const bool *nulls);

static inline bool *
held_nulls(const HeldRows *held, const HeldRow *row)
{
	return (bool *) (row->values + held->ncolumns);
}

#endif
