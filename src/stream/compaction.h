/*
 * compaction.h
 *	  Save a stream in the background, so that it keeps little more than it shows.
 */
#ifndef DT_STREAM_COMPACTION_H
#define DT_STREAM_COMPACTION_H

#include "stream/progress.h"

/* When a stream is next to be compacted.  This is its row in _stream_compactions. */
typedef struct CompactionPlan
{
	Oid relid;
	uint64 consumer; /* StreamProgress.consumer; the plan is void once that changes */
	int64 log_bytes; /* compact once the stream holds this much of the log */
	bool when_quiet; /* or any of it, once its writers have paused */
	int failures;	 /* attempts in a row that did not finish */
	TimestampTz not_before;
} CompactionPlan;

/* The stream's stored plan, or else that for a stream which was never compacted.  Takes no lock. */
extern CompactionPlan compaction_plan(const StreamProgress *progress);

/* Is the stream marked as stale and past its retention, but still has saved changes to delete? */
extern bool compaction_must_discard(const StreamProgress *progress);

/*
 * Compact a stream, and plan the next time.  This is for a worker, in a transaction, which it
 * commits and begins anew.  It runs the stream's view as the stream's owner.  The caller must
 * be cancelled as soon as anyone waits for one of its locks.  "before_locking" is called with
 * the stream before such locks are taken, and with InvalidOid if they are given up again to
 * wait for older snapshots.
 */
extern void compaction_run(Oid relid, void (*before_locking)(Oid relid));

#endif
