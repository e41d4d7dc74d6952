/*
 * tracking_start.h
 *	  Prepare tables for a new consumer, without keeping their writers out.
 *
 * After either function, every change that a later snapshot misses is logged.
 * The caller has checked privileges, and holds LOCK_TO_FOLLOW on each relation.
 */
#ifndef DT_SOURCE_TRACKING_START_H
#define DT_SOURCE_TRACKING_START_H

#include "changelog/offset.h"

/* Set the replica identity and add the relation to _sources. */
extern void tracking_record(Oid relid);

/*
 * A stream needs the old row of every change.  Where the replica identity can
 * only commit with the caller's transaction, writers are kept out until then.
 */
extern void tracking_start_for_stream(List *relids);

/*
 * A dynamic table can rebuild instead, so it keeps no writer out.  With
 * "may_postpone", it also gives way to a writer that waits for the caller, and
 * returns the tables whose offsets the caller must then mark as untracked.
 */
extern List *tracking_start_for_table(List *relids, bool may_postpone);

/* An untracked offset makes the next refresh start tracking again, and rebuild. */
extern void tracking_mark_untracked(LogOffset *offset);
extern bool tracking_is_untracked(const LogOffset *offset);

#endif
