/*
 * query.c
 *	  Find the streams that a query reads, and decide whether it consumes them.
 *
 * A query consumes its streams if it writes: INSERT, UPDATE, DELETE, MERGE, a query with one of
 * those in its WITH clause, or the query of CREATE TABLE AS.  reading.c does the reading and the
 * consuming.
 *
 * It consumes only the streams that it names, itself or through views.  Its plan may read more,
 * where the planner has inlined a function, so the named streams are found before planning.
 *
 * This code runs for every query of every database, so it looks at what is at hand before it looks
 * in any catalog.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "catalog/pg_class.h"
#include "commands/prepare.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/relation.h"
#include "stream/query.h"
#include "stream/reading.h"
#include "stream/statement.h"

/* The alias of the entries that stream_query_after_planning() adds.  It is too long to be an identifier. */
#define NAMED_STREAM "a stream that the query names, and that it consumes if the query writes"

StaticAssertDecl(sizeof(NAMED_STREAM) > NAMEDATALEN, "no user may write this alias");

/* Has the owner of a stream's view made it writable, by a rule or a trigger? */
static bool
has_write_path(Oid relid)
{
	Relation view = RelationIdGetRelation(relid);
	bool found = view->trigdesc != NULL || view->rd_rules->numLocks > 1;

	RelationClose(view);
	return found;
}

/* PostgreSQL's own error would speak of a view, and advise a trigger. */
void
stream_query_refuse_write(const Query *query)
{
	const RangeTblEntry *target = query->resultRelation > 0 ? rt_fetch(query->resultRelation, query->rtable) : NULL;
	ListCell *cell;

	foreach(cell, query->hasModifyingCTE ? query->cteList : NIL)
		stream_query_refuse_write(castNode(Query, lfirst_node(CommonTableExpr, cell)->ctequery));
	if (target == NULL || target->relkind != RELKIND_VIEW || declaration_read(target->relid) == NULL || has_write_path(target->relid))
		return;
	ereport(ERROR,
			(errcode(ERRCODE_WRONG_OBJECT_TYPE),
			 errmsg("cannot change stream \"%s\"", get_rel_name(target->relid)),
			 errdetail("A stream is emptied by consuming it, which is all that its DELETE privilege allows."),
			 errhint("To discard its changes, run CREATE TEMP TABLE discarded ON COMMIT DROP AS SELECT FROM %s WHERE false.",
					 relation_qualified_name(target->relid))));
}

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
 * range table.  The entry also tells it from a stream that an inlined function reads.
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
		entry->eref = makeAlias(NAMED_STREAM, NIL);
		plan->rtable = lappend(plan->rtable, entry);
		plan->relationOids = lappend_oid(plan->relationOids, entry->relid);
	}
}

/* The Streams in a plan's range table or among "relids", in the order of their OIDs, in which they are locked. */
static List *
find_streams(const PlannedStmt *plan, List *relids)
{
	List *views = list_copy(relids);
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

/*
 * If the query is the prepared one of CREATE TABLE AS EXECUTE, return what was prepared.  It runs
 * through a portal, so only its text identifies it.
 */
static const CachedPlanSource *
find_prepared_source(const QueryDesc *query)
{
	const StreamStatement *utility = stream_statement_current();
	const PreparedStatement *prepared =
		utility != NULL && utility->prepared_name != NULL ? FetchPreparedStatement(utility->prepared_name, false) : NULL;

	return prepared != NULL && strcmp(prepared->plansource->query_string, query->sourceText) == 0 ? prepared->plansource : NULL;
}

/* The OIDs of the streams that a query consumes. */
static List *
find_consumed(const QueryDesc *query, const CachedPlanSource *prepared)
{
	List *relids = NIL;
	ListCell *cell;

	/* A prepared query may have been planned for a plain EXECUTE, and so lack our entries. */
	if (prepared != NULL)
		(void) collect_streams((Node *) prepared->query_list, &relids);
	else if (query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE || query->dest->mydest == DestIntoRel)
		foreach(cell, query->plannedstmt->rtable)
		{
			const RangeTblEntry *entry = lfirst(cell);

			if (entry->relkind == RELKIND_VIEW && strcmp(entry->eref->aliasname, NAMED_STREAM) == 0)
				relids = list_append_unique_oid(relids, entry->relid);
		}
	return relids;
}

QueryStreams
stream_query_before_start(QueryDesc *query, int flags)
{
	bool runs = (flags & (EXEC_FLAG_EXPLAIN_ONLY | EXEC_FLAG_WITH_NO_DATA)) == 0 && !IsParallelWorker();
	List *consumed = runs ? find_consumed(query, find_prepared_source(query)) : NIL;
	QueryStreams found = {runs ? find_streams(query->plannedstmt, consumed) : NIL};
	ListCell *cell;

	foreach(cell, found.streams)
		reading_await_start(lfirst(cell), query);
	foreach(cell, found.streams)
		if (list_member_oid(consumed, ((Stream *) lfirst(cell))->relid))
			found.consumed = lappend(found.consumed, lfirst(cell));
	if (found.consumed != NIL)
		reading_lock(found.consumed, query);
	return found;
}

void
stream_query_after_start(const QueryDesc *query, QueryStreams found)
{
	ListCell *cell;

	foreach(cell, found.streams)
		reading_begin(lfirst(cell), query->snapshot, list_member_ptr(found.consumed, lfirst(cell)));
}
