/*
 * heldrows.h
 *	  Weighted rows in memory, as arrays of datums.
 *
 * A change passes through many sets and sorts.  Forming and deforming a tuple at each
 * would cost more than all the work that is done on the change.  So RowSet and HashSort
 * keep their rows here for as long as those fit in work_mem.  The code that embeds a
 * HeldRows is its "holder".
 */
#ifndef DT_DELTA_HELDROWS_H
#define DT_DELTA_HELDROWS_H

#include "access/tupdesc.h"

typedef struct HeldRow
{
	int64 hash; /* not set here; the holder may use it */
	int64 weight;
	Datum *values; /* followed by the null flags; see held_nulls() */
} HeldRow;

typedef struct HeldRows
{
	TupleDesc desc;
	int ncolumns;
	HeldRow *rows; /* the holder may reorder and remove them */
	int count;

	/* Private. */
	int capacity;		  /* allocated length of "rows" */
	Size bytes;			  /* roughly how much memory is in use */
	MemoryContext parent; /* the context that was current in held_init() */
	MemoryContext memory; /* has the rows; made when the first is added */
	char *free;			  /* the unused end of the newest piece of memory */
	Size free_bytes;
} HeldRows;

/* Start with no rows.  Rows have the first "ncolumns" columns of "desc", which is not copied. */
extern void held_init(HeldRows *held, TupleDesc desc, int ncolumns);

/*
 * Both drop all rows.  held_clear() frees all memory, and held_reuse() may keep a little
 * for the next rows.
 */
extern void held_clear(HeldRows *held);
extern void held_reuse(HeldRows *held);

/*
 * Copy a row in, taking column i from positions[i], or from i if "positions" is NULL.  The
 * result is valid until the next row is added.  A pointer to a TOASTed value is copied as
 * a pointer.
 */
extern HeldRow *held_add(HeldRows *held, const Datum *values, const bool *nulls, const int *positions, int64 weight);

/* Have the rows outgrown work_mem, or the largest array that can be allocated? */
extern bool held_should_spill(const HeldRows *held);

/* Sort the rows by hash, and within one hash by falling weight. */
extern void held_sort(HeldRows *held);

/* Does a held row have the same image as these values?  May allocate in the current memory context. */
extern bool held_is_same(const HeldRows *held, const HeldRow *row, const Datum *values, const bool *nulls);

static inline bool *
held_nulls(const HeldRows *held, const HeldRow *row)
{
	return (bool *) (row->values + held->ncolumns);
}

#endif
