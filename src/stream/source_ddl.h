/*
 * source_ddl.h
 *	  Keep streams right through DDL on their sources.
 *
 * A statement that a stream cannot follow is refused.  A subscription and a write to a
 * hypertable must go on, so for those the stream is marked as stale instead.  None of these
 * functions waits for capture or for a stream's consumer, or runs a user's code.
 */
#ifndef DT_STREAM_SOURCE_DDL_H
#define DT_STREAM_SOURCE_DDL_H

#include "changelog/offset.h"
#include "stream/progress.h"

/*
 * Call before a table is truncated, with AccessExclusiveLock on it.  Copies its rows into
 * the DDL log of each stream that needs them as deletes.  Returns whether there was such a
 * stream.
 */
extern bool stream_ddl_before_truncate(Oid relid);

/* The same after the fact, for a table whose former file still has the rows (unseen_truncate.c). */
extern void stream_ddl_after_unseen_truncate(Oid relid);

/* Call for a chunk that this transaction has added to a hypertable.  A second call does nothing. */
extern void stream_ddl_note_new_chunk(Oid chunk, Oid hypertable);

/*
 * Call after "partitions" have been attached or created under the tables "ancestors".  The
 * streams on those tables get offsets for them, and their rows as inserts.
 */
extern void stream_ddl_note_attached_partition(List *partitions, List *ancestors);

/*
 * Call when a partition has been detached from the tables "ancestors", or is about to be
 * dropped, with AccessExclusiveLock on it.  "dropped" has the OIDs of all the tables that
 * are about to be dropped with it, or is NIL for a detach.
 */
extern void stream_ddl_note_detached_partition(Oid partition, List *ancestors, List *dropped);

/*
 * Take AccessShareLock on the streams that read a partition, and return the progress of
 * each that is not marked as stale.
 */
extern List *stream_ddl_lock_streams(Oid partition);

/*
 * Mark the streams that read a table as stale.  The reason is the table's name and then
 * "phrase", such as "was made unlogged".
 */
extern void stream_ddl_mark_stale(Oid relid, const char *phrase);

#endif
