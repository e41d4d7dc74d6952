/*
 * policies.c
 *	  The row security policies that have begun to filter a dynamic table's sources, for health().
 *
 * When a policy begins to apply to the owner, the table still equals its query, and so loses rows
 * without any error.  The definition lists the sources whose policies the owner has accepted, and
 * this reports the others.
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

typedef struct PolicyReport
{
	FunctionCallInfo fcinfo;
	const Definition *definition;
} PolicyReport;

/* Is row security enabled on any of these relations?  Takes no lock. */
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

/* Runs in a subtransaction. */
static void
report_sources(void *arg)
{
	const PolicyReport *report = arg;
	int level = NewGUCNestLevel();
	ListCell *cell;

	/* health() must not hang on a lock, which may be the very problem that the user is looking for. */
	process_limit_lock_waits();
	foreach(cell, list_difference(plans_sources_under_policy(report->definition->relid), report->definition->accepted_policies))
	{
		Row row = {0};

		row_add_oid(&row, report->definition->relid);
		row_add_text(&row, strVal(lfirst(cell)));
		row_emit(&row, report->fcinfo);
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
		PolicyReport report = {fcinfo, node->definition};
		ErrorData *error;

		if (!has_row_security(node->bases) || !access_may_monitor(node->relid))
			continue;

		/*
		 * Skip a table that is locked, or whose query cannot be rewritten, which also makes its
		 * refreshes fail.
		 */
		error = attempt_subtransaction(report_sources, &report);
		if (error != NULL && (error_is_interruption(error) || error_is_shortage(error)))
			ReThrowError(error);
	}
	return (Datum) 0;
}
