/*
 * plan.c
 *	  Make, keep and run the plan of a query.
 */
#include "postgres.h"

#include "access/table.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "executor/tstoreReceiver.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "delta/delta.h"

typedef struct DeltaProgram
{
	MemoryContext context;
	Query *query;
	DeltaUntrackedReason untracked_reason;
	void *arg;
} DeltaProgram;

static void
add_source(DeltaPlan *plan, RangeTblEntry *entry)
{
	DeltaSource *source = palloc0(sizeof(DeltaSource));
	Relation table = table_open(entry->relid, AccessShareLock);
	TupleDesc desc = RelationGetDescr(table);
	int position = 0;

	source->relid = entry->relid;
	source->inherit = entry->inh;
	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped)
			source->columns = bms_add_member(source->columns, i + 1);
	source->desc = CreateTemplateTupleDesc(bms_num_members(source->columns));
	for (int i = -1; (i = bms_next_member(source->columns, i)) >= 0;)
		TupleDescCopyEntry(source->desc, ++position, desc, i);
	table_close(table, NoLock);
	plan->sources = lappend(plan->sources, source);
}

static bool
find_sources(Node *node, DeltaPlan *plan)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *entry = (RangeTblEntry *) node;

		if (entry->rtekind != RTE_RELATION || entry->relkind == RELKIND_VIEW || !entry->inFromCl)
			return false;
		if (plan->program->untracked_reason(plan->program->arg, entry->relid, entry->inh))
			plan->polled = true;
		else
			add_source(plan, entry);
		return false;
	}
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_sources, plan, QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, find_sources, plan);
}

DeltaPlan *
delta_plan_create(Query *query, bool incremental, DeltaUntrackedReason untracked_reason, void *arg)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "delta plan", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	DeltaPlan *plan = palloc0(sizeof(DeltaPlan));
	const char *text = nodeToString(query);

	plan->program = palloc(sizeof(DeltaProgram));
	*plan->program = (DeltaProgram){context, copyObject(query), untracked_reason, arg};
	plan->full_reason = "no operator maintains this query";
	plan->polled = contain_mutable_functions((Node *) query);
	plan->result_desc = ExecCleanTypeFromTL(query->targetList);
	plan->fingerprint = hash_bytes_extended((const unsigned char *) text, strlen(text), 0);
	find_sources((Node *) query, plan);
	MemoryContextSwitchTo(caller);
	return plan;
}

void
delta_plan_keep(DeltaPlan *plan)
{
	MemoryContextSetParent(plan->program->context, CacheMemoryContext);
}

void
delta_plan_free(DeltaPlan *plan)
{
	MemoryContextDelete(plan->program->context);
}

bool
delta_plan_is_current(const DeltaPlan *plan)
{
	return false;
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *self)
{
	slot_getallattrs(slot);
	rowset_add(*(RowSet **) (self + 1), slot->tts_values, slot->tts_isnull, 1);
	return true;
}

RowSet *
delta_recompute(DeltaPlan *plan)
{
	RowSet *rows = rowset_create(plan->result_desc);
	struct
	{
		DestReceiver base;
		RowSet *rows;
	} receiver = {*None_Receiver, rows};
	PlannedStmt *statement = pg_plan_query(copyObject(plan->program->query), "", CURSOR_OPT_PARALLEL_OK, NULL);
	QueryDesc *query;

	receiver.base.receiveSlot = receive_row;
	query = CreateQueryDesc(statement, "", GetActiveSnapshot(), InvalidSnapshot, &receiver.base, NULL, NULL, 0);
	ExecutorStart(query, 0);
	ExecutorRun(query, ForwardScanDirection, 0, true);
	ExecutorFinish(query);
	ExecutorEnd(query);
	FreeQueryDesc(query);
	return rows;
}

RowSet *
delta_rebuild(DeltaPlan *plan, const DeltaHost *host)
{
	elog(ERROR, "the plan is not incremental");
}

RowSet *
delta_changes(DeltaPlan *plan, const DeltaHost *host)
{
	elog(ERROR, "the plan is not incremental");
}

bool
delta_poll(DeltaPlan *plan, const DeltaHost *host)
{
	return true;
}

List *
delta_explain(DeltaPlan *plan)
{
	DeltaStep *step = palloc0(sizeof(DeltaStep));

	step->name = "Query";
	step->rule = "recompute";
	step->detail = plan->full_reason;
	return list_make1(step);
}
