/*
 * tracking_start.h
 *	  Start tracking the tables of a new consumer, without keeping their writers out.
 *
 * Once tracking_start_for_stream() or tracking_start_for_table() has returned, every
 * change that a later snapshot does not see will be logged.  Both take a list of OIDs.
 * The caller has checked privileges, and holds LOCK_TO_FOLLOW on each relation.
 */
#ifndef DT_SOURCE_TRACKING_START_H
#define DT_SOURCE_TRACKING_START_H

#include "changelog/offset.h"

/*
 * Give a relation REPLICA IDENTITY FULL, unless it is a dynamic table, and add it to
 * _sources.  Raises an error if that would break a publication or a subscription.  Outside
 * this file only the scheduler calls this, for a session that meanwhile holds
 * ShareUpdateExclusiveLock on the table.
 */
extern void tracking_turn_on(Oid relid);

/*
 * Start tracking for a stream, which needs the old row of every change.  Where the replica
 * identity can only commit with the caller's transaction, the table's writers are locked
 * out until then.
 */
extern void tracking_start_for_stream(List *relids);

/*
 * Start tracking for a dynamic table, which can rebuild after a lost change and so need
 * not lock writers out.  Normally returns NIL.  With "may_postpone", a deadlock in the
 * wait for writers is no error: the result is then the tables whose offsets the caller
 * must mark as untracked.
 */
extern List *tracking_start_for_table(List *relids, bool may_postpone);

/*
 * An "untracked" offset is one that does not prove that the table's writers log old rows.
 * It makes the next refresh start tracking again, and rebuild.  Marking changes only the
 * struct, which the caller then stores.
 */
extern void tracking_mark_untracked(LogOffset *offset);
extern bool tracking_is_untracked(const LogOffset *offset);

#endif
