/*
 * rowset.h
 *	  Multisets of weighted rows, the form in which changes travel.
 *
 * A weight of +n adds n copies of a row and -n removes them.  A set spills
 * past work_mem.  It belongs to the memory context and the resource owner
 * that were current when it was made, and must be freed before the
 * transaction commits.
 */
#ifndef DT_DELTA_ROWSET_H
#define DT_DELTA_ROWSET_H

#include "access/tupdesc.h"
#include "executor/tuptable.h"
#include "utils/resowner.h"
#include "utils/tuplestore.h"

#include "delta/heldrows.h"

typedef struct RowSet
{
	int ncolumns;	   /* not counting the weight */
	TupleDesc desc;	   /* the columns, then the weight as a bigint */
	int64 count;	   /* entries, whatever their weights */
	bool has_removals; /* some weight is negative */

	/* The entry that rowset_next() read; valid until the next call. */
	Datum *values;
	bool *nulls;
	int64 weight;

	/* Private. */
	HeldRows held;
	int position;
	bool spilled;				 /* the rows are in the tuplestore alone */
	Tuplestorestate *tuplestore; /* else a copy of them, or NULL */
	ResourceOwner owner;
	TupleTableSlot *slot;
} RowSet;

extern RowSet *rowset_create(TupleDesc columns);
extern void rowset_free(RowSet *set);
extern void rowset_add(RowSet *set, const Datum *values, const bool *nulls, int64 weight);

/* Column i is taken from positions[i] of the row, or of every row of "from". */
extern void rowset_add_picked(RowSet *set, const Datum *values, const bool *nulls, const int *positions,
							  int64 weight);
extern void rowset_add_columns(RowSet *set, RowSet *from, const int *positions);

extern void rowset_rewind(RowSet *set);
extern bool rowset_next(RowSet *set);

/* The rows with their weights, for a statement to scan.  Valid until the set changes. */
extern Tuplestorestate *rowset_tuplestore(RowSet *set);

/*
 * Add up the weights of rows with the same image, and drop those that come
 * to zero.  Frees "set" and returns the result.
 */
extern RowSet *rowset_consolidate(RowSet *set);

#endif
