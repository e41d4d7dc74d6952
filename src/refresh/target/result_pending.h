/*
 * result_pending.h
 *	  A few weighted rows in memory, waiting to be matched with stored rows by
 *	  their images.
 */
#ifndef DT_REFRESH_TARGET_RESULT_PENDING_H
#define DT_REFRESH_TARGET_RESULT_PENDING_H

#include "delta/rowset.h"

typedef struct PendingRows
{
	int64 copies; /* not yet matched */

	/* Private. */
	HeldRows held;
	bool sorted;
	MemoryContext scratch;
} PendingRows;

extern PendingRows *pending_create(TupleDesc desc);
extern void pending_free(PendingRows *pending);

/* Copies of a row take no room if they come one after another. */
extern void pending_add(PendingRows *pending, const Datum *values, const bool *nulls, int64 copies);
extern bool pending_is_full(const PendingRows *pending);

/* Strike off one copy of a row; false if there is none. */
extern bool pending_take(PendingRows *pending, const Datum *values, const bool *nulls);

/* Move the copies that are left to a set, and start afresh. */
extern void pending_flush(PendingRows *pending, RowSet *unmatched);

/* The hash of a row's image. */
extern int64 pending_hash(PendingRows *pending, const Datum *values, const bool *nulls);

#endif
