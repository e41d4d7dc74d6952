/*
 * progress.h
 *	  What is stored about each stream, other than its declaration and its offsets.
 *
 * LOCK_TO_REFRESH on a stream guards its progress and the advancing of its offsets.  The
 * transaction that creates or replaces the stream needs no such lock, as nobody else can
 * open the view meanwhile.
 */
#ifndef DT_STREAM_PROGRESS_H
#define DT_STREAM_PROGRESS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "storage/lockdefs.h"
#include "utils/snapshot.h"

/*
 * A stream's row in _streams.  It repeats parts of the declaration, so that DDL on a
 * source and the scheduler need not plan the stream's view.  Transaction IDs have their
 * epochs.
 */
typedef struct StreamProgress
{
	Oid relid;

	/* These are set when the stream is created. */
	uint64 epoch;			   /* capture's epoch then; 0 if the stream reads only dynamic tables */
	uint64 fingerprint;		   /* of the source; consuming updates it to an equivalent one */
	List *roots;			   /* OIDs of the roots that are read with their descendants */
	List *only_roots;		   /* OIDs of the roots that are read with ONLY */
	List *columns;			   /* the attribute numbers that are read of the sole root; NIL if there are several */
	bool inserts_only;		   /* the mode is append-only or insert-only */
	int64 retention;		   /* microseconds */
	uint64 creator;			   /* the transaction that created the stream */
	CommandId creator_command; /* its first command whose writes are not among the initial rows */

	uint64 consumer; /* the last transaction to consume the stream, or else the creator */
	bool initial;	 /* the initial rows are yet to be consumed */

	/* When the stream was last consumed or seen to be empty.  The retention counts from here. */
	TimestampTz renewed_at;
} StreamProgress;

/*
 * Read a stream's latest progress, whatever the transaction's snapshot.  Returns NULL if
 * there is none, as after a restore.
 */
extern StreamProgress *progress_read(Oid relid);
extern StreamProgress *progress_read_under(Oid relid, Snapshot snapshot);
extern List *progress_read_all(void);
extern void progress_write(const StreamProgress *progress);

/* The stream's only root, or InvalidOid if it has several. */
extern Oid progress_sole_root(const StreamProgress *progress);

/*
 * The OIDs of the partitions that the stream's roots have now, in ascending order.  Each
 * is locked in the mode "lock".
 */
extern List *progress_partitions(const StreamProgress *progress, LOCKMODE lock);

/*
 * Does the stream need to know of deleted rows?  An append-only stream does until its
 * initial rows are consumed, since those are computed by undoing the changes.
 */
extern bool progress_needs_deletes(const StreamProgress *progress);

/* Is one of "relids" a root that the stream reads with its descendants? */
extern bool progress_reads_under(const StreamProgress *progress, List *relids);

/* Would the stream read the relation "relid", if the tables above it were "ancestors"? */
extern bool progress_has_partition(const StreamProgress *progress, Oid relid, List *ancestors);

/*
 * Mark a stream as stale until it is replaced.  An earlier reason is kept.  This needs
 * only AccessShareLock on the stream, so it never waits for a consumer.
 */
extern void progress_mark_stale(Oid relid, const char *reason);

/* The reason that progress_mark_stale() stored, or NULL. */
extern char *progress_stale_reason(Oid relid);

/* Delete a stream's offsets, so that it no longer keeps logs from being trimmed or tables tracked. */
extern void progress_release_offsets(Oid relid);

/* Delete all that the private tables have about a dropped stream. */
extern void progress_forget(Oid relid);

#endif
