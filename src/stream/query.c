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
#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "stream/query.h"
#include "stream/reading.h"
#include "stream/statement.h"

/* A tree walker that adds the OID of each stream in a rewritten query to a list. */
static bool
collect_streams(Node *node, List **relids)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, collect_streams, relids, QTW_EXAMINE_RTES_BEFORE);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, collect_streams, relids);
	if (((RangeTblEntry *) node)->relkind == RELKIND_VIEW && declaration_read(((RangeTblEntry *) node)->relid) != NULL)
		*relids = list_append_unique_oid(*relids, ((RangeTblEntry *) node)->relid);
	return false;
}

List *
stream_query_before_planning(Query *query)
{
	const StreamStatement *utility = stream_statement_current();
	bool writes = query->commandType != CMD_SELECT || query->hasModifyingCTE || (utility != NULL && utility->creates_table);
	List *relids = NIL;

	if (writes)
		(void) collect_streams((Node *) query, &relids);
	return relids;
}

/*
 * The planner leaves no trace of a stream in a join or under a condition that it finds to
 * be false.  Such a stream must still be consumed, so it gets an entry of its own in the
 * range table.
 */
void
stream_query_after_planning(PlannedStmt *plan, List *relids)
{
	ListCell *cell;

	foreach(cell, relids)
	{
		RangeTblEntry *entry = makeNode(RangeTblEntry);

		entry->rtekind = RTE_RELATION;
		entry->relid = lfirst_oid(cell);
		entry->relkind = RELKIND_VIEW;
		entry->rellockmode = AccessShareLock;
		entry->eref = makeAlias(get_rel_name(entry->relid), NIL);
		plan->rtable = lappend(plan->rtable, entry);
		plan->relationOids = lappend_oid(plan->relationOids, entry->relid);
	}
}

/* The Streams in a plan's range table, in the order of their OIDs, in which they are locked. */
static List *
find_streams(const PlannedStmt *plan)
{
	List *views = NIL;
	List *streams = NIL;
	ListCell *cell;

	foreach(cell, plan->rtable)
		if (lfirst_node(RangeTblEntry, cell)->relkind == RELKIND_VIEW)
			views = list_append_unique_oid(views, lfirst_node(RangeTblEntry, cell)->relid);
	list_sort(views, list_oid_cmp);
	foreach(cell, views)
	{
		Stream *stream = declaration_read(lfirst_oid(cell));

		if (stream != NULL)
			streams = lappend(streams, stream);
	}
	list_free(views);
	return streams;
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
	QueryStreams found = {runs ? find_streams(query->plannedstmt) : NIL};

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
