/*
 * query.c
 *	  Find the streams that a query reads, and decide whether it consumes them.
 *
 * A query consumes its streams if it writes: INSERT, UPDATE, DELETE, MERGE, a query with one of
 * those in its WITH clause, or the query of CREATE TABLE AS.  reading.c does the reading and the
 * consuming.
 *
 * This code runs for every query of every database, so it looks at what is at hand before it looks
 * in any catalog.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "executor/executor.h"

#include "stream/query.h"
#include "stream/reading.h"
#include "stream/statement.h"

List *
stream_query_before_planning(Query *query)
{
	const StreamStatement *utility = stream_statement_current();
	bool writes = query->commandType != CMD_SELECT || query->hasModifyingCTE || (utility != NULL && utility->creates_table);

	return writes ? reading_streams_of_query(query) : NIL;
}

void
stream_query_after_planning(PlannedStmt *plan, List *relids)
{
	reading_keep_in_plan(plan, relids);
}

/* CREATE TABLE AS EXECUTE runs its query through a portal, so only the query's text identifies it. */
static bool
is_writing(const QueryDesc *query)
{
	const StreamStatement *utility = stream_statement_current();

	return query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE ||
		   query->dest->mydest == DestIntoRel ||
		   (utility != NULL && utility->prepared_query != NULL && strcmp(utility->prepared_query, query->sourceText) == 0);
}

QueryStreams
stream_query_before_start(QueryDesc *query, int flags)
{
	bool runs = (flags & (EXEC_FLAG_EXPLAIN_ONLY | EXEC_FLAG_WITH_NO_DATA)) == 0 && !IsParallelWorker();
	QueryStreams found = {runs ? reading_find_streams(query->plannedstmt) : NIL};

	found.consumes = found.streams != NIL && is_writing(query);
	if (found.consumes)
		reading_lock(found.streams, query);
	return found;
}

void
stream_query_after_start(const QueryDesc *query, QueryStreams found)
{
	ListCell *cell;

	foreach(cell, found.streams)
		reading_begin(lfirst(cell), query->snapshot, found.consumes);
}
