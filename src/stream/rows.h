/*
 * rows.h
 *	  Compute the weighted rows that a stream shows.
 *
 * The first two functions run as the stream's owner.  All take in the saved changes.
 */
#ifndef DT_STREAM_ROWS_H
#define DT_STREAM_ROWS_H

#include "stream/range.h"
#include "stream/row_id.h"

/* The stream's initial rows, which must be yet to be consumed. */
extern RowSet *rows_at_start(const StreamSource *source, const StreamRange *range);

/* The changes that the stream shows after its initial rows.  "row_ids" learns of their updates. */
extern RowSet *rows_of_changes(const StreamSource *source, const StreamRange *range, RowIdState *row_ids);

/* The net changes of one of a view's roots, whose columns are those of "desc". */
extern RowSet *rows_of_root(const StreamSource *source, const StreamRange *range, const StreamRoot *root, TupleDesc desc);

#endif
