/*
 * result_pending.h
 *	  A few weighted rows in memory, waiting to be matched with stored rows by
 *	  their images.
 */
#ifndef DT_REFRESH_RESULT_PENDING_H
#define DT_REFRESH_RESULT_PENDING_H

#include "access/htup.h"
#include "lib/stringinfo.h"

#include "delta/rowset.h"

typedef struct PendingRows
{
	int64 copies; /* not yet matched */
	Size bytes;

	/* Private. */
	TupleDesc desc;
	MemoryContext row_context;
	MemoryContext scratch;
	StringInfoData image;
	struct pendingtable_hash *table;
} PendingRows;

extern PendingRows *pending_create(TupleDesc desc);
extern void pending_free(PendingRows *pending);

extern void pending_add(PendingRows *pending, Datum *values, bool *nulls, int64 copies);

/* Strike off one copy of a row; false if there is none. */
extern bool pending_take(PendingRows *pending, const Datum *values, const bool *nulls);

/* Move the copies that are left to a set, and start afresh. */
extern void pending_flush(PendingRows *pending, RowSet *unmatched);

/* The hash of a row's image. */
extern int64 pending_hash(PendingRows *pending, const Datum *values, const bool *nulls);

#endif
