/*
 * reading.h
 *	  The streams that the current transaction reads and consumes.
 */
#ifndef DT_STREAM_READING_H
#define DT_STREAM_READING_H

#include "executor/execdesc.h"

#include "stream/range.h"

/*
 * The planner leaves no trace of a stream in a join or condition that it finds
 * to be false.  So note the OIDs before, and put them in the range table after.
 */
extern List *reading_streams_of_query(Query *query);
extern void reading_keep_in_plan(PlannedStmt *statement, List *relids);

/* The Streams that a statement names, in OID order. */
extern List *reading_find_streams(const PlannedStmt *statement);

/* For a writing statement that is yet to start: lock them, and renew its snapshot. */
extern void reading_lock(List *streams, QueryDesc *query);

/* For a statement that has started, and so has passed the checks of its privileges. */
extern void reading_begin(const Stream *stream, Snapshot snapshot, bool consumes);

/* What reading_begin() fixed for a stream, after checking the current user again. */
extern StreamSource *reading_resume(int64 token, const StreamRange **range);

#endif
