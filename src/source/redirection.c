/*
 * redirection.c
 *	  Tell whether some extension has queries read a table's rows from elsewhere.
 *
 * This is for extensions that we do not know by name.  It plans a SELECT of no
 * columns from the table, and accepts only one of PostgreSQL's own scans of that
 * table.  With nothing to compute, such a query gives an extension that merely
 * speeds up scans little reason to step in.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "source/redirection.h"
#include "util/relation_callbacks.h"

/* OIDs of the tables that were found to be read directly, and have not been invalidated since. */
static HTAB *direct_tables;

/* Counts invalidations, so that a result is not cached if one arrived during planning. */
static uint64 invalidations;

static void
on_relation_change(Datum arg, Oid relid)
{
	invalidations++;
	if (direct_tables == NULL)
		return;
	if (OidIsValid(relid))
		hash_search(direct_tables, &relid, HASH_REMOVE, NULL);
	else
	{
		hash_destroy(direct_tables);
		direct_tables = NULL;
	}
}

static void
watch_relations(void)
{
	static bool watching;

	if (!watching)
		relation_callbacks_add(on_relation_change);
	watching = true;
}

static void
remember_direct(Oid relid)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Oid)};

	if (direct_tables == NULL)
		direct_tables = hash_create("tables that are read directly", 64, &control, HASH_ELEM | HASH_BLOBS);
	hash_search(direct_tables, &relid, HASH_ENTER, NULL);
}

/*
 * Build a SELECT of no columns from the table.  A table with children gets ONLY, since
 * each child is checked by itself.  A table with none does not, since an extension may
 * leave a query with ONLY alone.
 */
static Query *
select_from(Relation table)
{
	ParseState *state = make_parsestate(NULL);
	RangeTblRef *reference = makeNode(RangeTblRef);
	Query *query = makeNode(Query);

	reference->rtindex = addRangeTableEntryForRelation(state, table, AccessShareLock, NULL,
													   !table->rd_rel->relhassubclass, true)
							 ->p_rtindex;
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(list_make1(reference), NULL);
	compat_set_range_table(query, state);
	return query;
}

static bool
is_direct_scan(const PlannedStmt *statement, Oid relid)
{
	const Plan *plan = statement->planTree;

	if (IsA(plan, SeqScan) || IsA(plan, IndexScan) || IsA(plan, IndexOnlyScan) || IsA(plan, BitmapHeapScan))
		return rt_fetch(((const Scan *) plan)->scanrelid, statement->rtable)->relid == relid;

	/* The table was proved to be empty. */
	return IsA(plan, Result) && outerPlan(plan) == NULL;
}

static bool
plans_direct_scan(Relation table)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "trial plan", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	bool is_direct;

	PushActiveSnapshot(GetTransactionSnapshot());
	is_direct = is_direct_scan(planner(select_from(table), "", 0, NULL), RelationGetRelid(table));
	PopActiveSnapshot();
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return is_direct;
}

bool
reads_are_redirected(Relation table)
{
	Oid relid = RelationGetRelid(table);
	uint64 invalidations_before = invalidations;

	/*
	 * An extension that offers its own scans of tables sets this hook.  Without one, there
	 * is no need to plan.
	 */
	if (set_rel_pathlist_hook == NULL || (direct_tables != NULL && hash_search(direct_tables, &relid, HASH_FIND, NULL) != NULL))
		return false;
	watch_relations();
	if (!plans_direct_scan(table))
		return true;
	if (invalidations == invalidations_before)
		remember_direct(relid);
	return false;
}
