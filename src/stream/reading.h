/*
 * reading.h
 *	  The streams that the current transaction reads and consumes.
 */
#ifndef DT_STREAM_READING_H
#define DT_STREAM_READING_H

#include "executor/execdesc.h"

#include "stream/range.h"

/*
 * For a statement that is yet to start: if the stream was just restored, wait until it has
 * started.  Under READ COMMITTED, the statement then gets a snapshot that sees the start.
 */
extern void reading_await_start(const Stream *stream, QueryDesc *query);

/*
 * For a consuming statement that is yet to start: check that the user may consume, and take
 * LOCK_TO_REFRESH on each of its
 * Streams, which waits for any other consumer.  Under READ COMMITTED, the statement then
 * gets a new snapshot.
 */
extern void reading_lock(List *streams, QueryDesc *query);

/*
 * Check that the current user may read a stream, and fix its range unless an earlier
 * statement of the transaction has.  With "consumes", also consume the range, for which
 * reading_lock() must have been called.  Call this once the executor has started, and so
 * has checked the statement's privileges.
 */
extern void reading_begin(const Stream *stream, Snapshot snapshot, bool consumes);

/* Call when this transaction has migrated a stream.  Its next statement on the stream fixes a new range. */
extern void reading_note_migration(Oid relid);

/*
 * For _stream_rows(): check the current user again, and return the source of the stream
 * with this token and, in *range, the range that reading_begin() fixed.  Raises an error
 * if this transaction has begun no such reading.
 */
extern StreamSource *reading_resume(int64 token, const StreamRange **range);

/*
 * Note the last metadata$sequence that a reading has shown, or 0.  If the transaction consumes the
 * stream, before or after, its commit stores that number.
 */
extern void reading_note_sequence(int64 token, int64 last);

/* The metadata$sequence after which the rows of such a reading are numbered. */
extern int64 reading_former_sequence(int64 token);

#endif
