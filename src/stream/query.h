/*
 * query.h
 *	  Find the streams that a query reads, and decide whether it consumes them.
 */
#ifndef DT_STREAM_QUERY_H
#define DT_STREAM_QUERY_H

#include "executor/execdesc.h"

/* The streams of a query that is about to start. */
typedef struct QueryStreams
{
	List *streams;	/* of Stream, in OID order */
	List *consumed; /* those of them that it consumes */
} QueryStreams;

/* Raise an error if an analyzed query has a stream as the target of a write. */
extern void stream_query_refuse_write(const Query *query);

/*
 * Call these around the planner, and pass the result of the first to the second.  They keep the
 * streams of a writing query in its plan, even where the planner finds that it need not read them.
 */
extern List *stream_query_before_planning(Query *query);
extern void stream_query_after_planning(PlannedStmt *plan, List *relids);

/*
 * Call these around ExecutorStart(), and pass the result of the first to the second.  If the query
 * consumes streams, the first locks them and may replace the query's snapshot.  The second fixes
 * which changes the query reads, and so must come after PostgreSQL has checked its privileges.
 */
extern QueryStreams stream_query_before_start(QueryDesc *query, int flags);
extern void stream_query_after_start(const QueryDesc *query, QueryStreams found);

#endif
