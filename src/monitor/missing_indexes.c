/*
 * missing_indexes.c
 *	  The indexes that explain() asks for, where they would make a difference.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "parser/parser.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/rel.h"

#include "catalog/access.h"
#include "catalog/graph.h"
#include "monitor/row.h"
#include "refresh/plans.h"
#include "util/attempt.h"
#include "util/owner.h"
#include "util/process.h"
#include "util/settings.h"

/* A smaller table is read as quickly without an index. */
#define MIN_BLOCKS 4

PG_FUNCTION_INFO_V1(dt_missing_indexes);

typedef struct Review
{
	FunctionCallInfo fcinfo;
	const GraphNode *node;
	List *reported; /* String */
} Review;

static int64
count_blocks(Oid relid)
{
	int64 blocks = 0;
	ListCell *cell;

	foreach(cell, find_all_inheritors(relid, AccessShareLock, NULL))
	{
		Relation member = table_open(lfirst_oid(cell), NoLock);

		if (RELKIND_HAS_STORAGE(member->rd_rel->relkind))
			blocks += RelationGetNumberOfBlocks(member);
		table_close(member, NoLock);
	}
	return blocks;
}

static void
report_statements(Review *review, const char *statements)
{
	ListCell *cell;

	foreach(cell, raw_parser(statements, RAW_PARSE_DEFAULT))
	{
		const RawStmt *raw = lfirst(cell);
		const char *start = statements + raw->stmt_location;
		int skipped = (int) strspn(start, "\n");
		String *statement = makeString(pnstrdup(start + skipped, raw->stmt_len - skipped));
		Oid source = RangeVarGetRelid(castNode(IndexStmt, raw->stmt)->relation, AccessShareLock, false);
		Row row = {0};

		if (list_member(review->reported, statement) || count_blocks(source) < MIN_BLOCKS)
			continue;
		review->reported = lappend(review->reported, statement);
		row_add_oid(&row, review->node->relid);
		row_add_text(&row, access_qualified_name(source));
		row_add_text(&row, strVal(statement));
		row_emit(&row, review->fcinfo);
	}
}

static void
review_plan(void *arg)
{
	Review *review = arg;
	const Definition *definition = review->node->definition;
	SavedIdentity caller = owner_enter(access_owner(definition->relid), definition->settings);
	Relation table;
	uint64 fingerprint;
	ListCell *cell;

	process_limit_lock_waits();
	table = table_open(definition->relid, AccessShareLock);
	foreach(cell, delta_explain(plans_get(table, definition, &fingerprint)))
		if (((DeltaStep *) lfirst(cell))->missing_index != NULL)
			report_statements(review, ((DeltaStep *) lfirst(cell))->missing_index);
	table_close(table, NoLock);
	owner_leave(caller);
}

/* Whoever asks what is wrong must not wait for the lock that is the answer. */
static bool
lock_inputs(const GraphNode *node)
{
	ListCell *cell;

	foreach(cell, list_concat_copy(node->bases, node->views))
		if (!ConditionalLockRelationOid(lfirst_oid(cell), AccessShareLock))
			return false;
	return ConditionalLockRelationOid(node->relid, AccessShareLock);
}

/* As for explain(), planning takes the table's ownership. */
Datum
dt_missing_indexes(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	settings_require_preload();
	access_require_unrestricted("health()");
	InitMaterializedSRF(fcinfo, 0);
	plans_trim();
	foreach(cell, graph_load_all()->nodes)
	{
		Review review = {fcinfo, lfirst(cell)};
		ErrorData *error;

		if (!access_is_owner(review.node->relid, GetUserId()) ||
			review.node->definition->suspension == SUSPENDED_BY_NEW_OWNER || !lock_inputs(review.node))
			continue;

		/* A table that cannot be planned shows up by its refreshes. */
		error = attempt_subtransaction(review_plan, &review);
		if (error != NULL && (error_is_interruption(error) || error_is_shortage(error)))
			ReThrowError(error);
	}
	return (Datum) 0;
}
