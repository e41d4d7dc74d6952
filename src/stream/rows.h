/*
 * rows.h
 *	  Compute the weighted rows that a stream shows.
 *
 * Both functions run as the stream's owner, and take in the saved changes.
 */
#ifndef DT_STREAM_ROWS_H
#define DT_STREAM_ROWS_H

#include "stream/range.h"
#include "stream/row_id.h"

/* The stream's initial rows, which must be yet to be consumed. */
extern RowSet *rows_at_start(const StreamSource *source, const StreamRange *range);

/* The changes that the stream shows after its initial rows.  "row_ids" learns of their updates. */
extern RowSet *rows_of_changes(const StreamSource *source, const StreamRange *range, RowIdState *row_ids);

#endif
