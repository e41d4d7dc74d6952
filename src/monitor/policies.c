/*
 * policies.c
 *	  The row policies that have begun to filter a dynamic table's sources.
 *
 * The table follows its query, and so loses rows without any error.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "funcapi.h"
#include "utils/guc.h"
#include "utils/syscache.h"

#include "catalog/access.h"
#include "catalog/graph.h"
#include "monitor/row.h"
#include "refresh/plans.h"
#include "util/attempt.h"
#include "util/process.h"
#include "util/settings.h"

PG_FUNCTION_INFO_V1(dt_new_policies);

typedef struct Inquiry
{
	FunctionCallInfo fcinfo;
	const Definition *definition;
} Inquiry;

static bool
has_row_security(List *relids)
{
	ListCell *cell;

	foreach(cell, relids)
	{
		HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(lfirst_oid(cell)));

		if (HeapTupleIsValid(tuple) && ((Form_pg_class) GETSTRUCT(tuple))->relrowsecurity)
			return true;
	}
	return false;
}

static void
report_sources(void *arg)
{
	const Inquiry *inquiry = arg;
	int level = NewGUCNestLevel();
	ListCell *cell;

	/* Whoever asks what is wrong must not wait for the lock that is the answer. */
	process_limit_lock_waits();
	foreach(cell, list_difference(plans_sources_under_policy(inquiry->definition->relid), inquiry->definition->accepted_policies))
	{
		Row row = {0};

		row_add_oid(&row, inquiry->definition->relid);
		row_add_text(&row, strVal(lfirst(cell)));
		row_emit(&row, inquiry->fcinfo);
	}
	AtEOXact_GUC(false, level);
}

Datum
dt_new_policies(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	settings_require_preload();
	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, graph_load_all()->nodes)
	{
		const GraphNode *node = lfirst(cell);
		Inquiry inquiry = {fcinfo, node->definition};
		ErrorData *error;

		if (!has_row_security(node->bases) || !access_may_monitor(node->relid))
			continue;

		/* A query that cannot be rewritten shows up by its refreshes. */
		error = attempt_subtransaction(report_sources, &inquiry);
		if (error != NULL && (error_is_interruption(error) || error_is_shortage(error)))
			ReThrowError(error);
	}
	return (Datum) 0;
}
