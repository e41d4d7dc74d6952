/*
 * result_pending.h
 *	  Rows in memory that wait to be matched with the table's stored rows.
 */
#ifndef DT_REFRESH_TARGET_RESULT_PENDING_H
#define DT_REFRESH_TARGET_RESULT_PENDING_H

#include "delta/rowset.h"

typedef struct PendingRows
{
	int64 copies; /* not yet matched */

	/* Private. */
	HeldRows held;
	bool sorted;		   /* the held rows have their hashes, and are in that order */
	MemoryContext scratch; /* reset after each hash or comparison */
} PendingRows;

extern PendingRows *pending_create(TupleDesc desc);
extern void pending_free(PendingRows *pending);

/* Add copies of a row.  They take no more memory if the last row added was the same. */
extern void pending_add(PendingRows *pending, const Datum *values, const bool *nulls, int64 copies);

/* Should the caller stop adding rows, to stay within its memory? */
extern bool pending_is_full(const PendingRows *pending);

/* Remove one copy of a row.  Returns false if there is none. */
extern bool pending_take(PendingRows *pending, const Datum *values, const bool *nulls);

/* Move the unmatched copies to a set, with positive weights, which leaves no row pending. */
extern void pending_flush(PendingRows *pending, RowSet *unmatched);

/* The hash of a row's image. */
extern int64 pending_hash(PendingRows *pending, const Datum *values, const bool *nulls);

#endif
