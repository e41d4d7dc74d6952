/*
 * save.h
 *	  Turn a stream's range into saved changes.
 *
 * A "save" does what a consumer does, but writes what it read back as saved changes (saved.h).
 * The stream shows the same rows afterwards, and its retention goes on counting.
 */
#ifndef DT_STREAM_SAVE_H
#define DT_STREAM_SAVE_H

#include "stream/range.h"

/*
 * Save all that a snapshot sees as finished rows, and the initial rows if they are yet to be
 * consumed.  The stream then needs neither the log so far nor its present definition.  This
 * transaction's own changes are not in the log yet, and stay for the next range.
 *
 * The caller took the snapshot while it held LOCK_TO_REFRESH on the stream.  This waits for
 * capture, computes the rows as the stream's owner, and raises an error if the stream is stale.
 * A transaction that cannot see the save, or that had read the stream before it, gets a
 * serialization failure from the stream.
 */
extern void stream_save_until(const StreamSource *source, Snapshot snapshot);

/*
 * The save of a compaction, which no other transaction notices.  No snapshot in the database
 * may be older than "snapshot", and the caller holds LOCK_TO_REFRESH on the stream.  Returns
 * false, and writes nothing, if the saved changes would take more than about "max_bytes".
 */
extern bool stream_save_within(const StreamSource *source, Snapshot snapshot, int64 max_bytes);

#endif
