/*
 * explain.c
 *	  explain(): a dynamic table's operators, as rows.
 */
#include "postgres.h"

#include "access/table.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "catalog/access.h"
#include "catalog/private_table.h"
#include "refresh/plans.h"
#include "util/owner.h"

PG_FUNCTION_INFO_V1(dt_explain);

static void
return_step(ReturnSetInfo *result, const DeltaStep *step)
{
	const char *columns[] = {psprintf("%*s%s", 2 * step->depth, "", step->name), step->rule, step->detail,
							 step->full_read, step->missing_index};
	PrivateRow row;

	for (int i = 0; i < (int) lengthof(columns); i++)
		private_table_set_text(&row, i, columns[i]);
	tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
}

Datum
dt_explain(PG_FUNCTION_ARGS)
{
	Oid relid = access_find_table(access_name_argument(fcinfo, 0), false);
	Relation table;
	Definition *definition;
	SavedIdentity caller;
	uint64 fingerprint;
	ListCell *cell;

	/* Planning anew would free a plan that a refresh further out is running. */
	access_require_unrestricted("explain()");
	InitMaterializedSRF(fcinfo, 0);
	table = table_open(relid, AccessShareLock);
	definition = definition_read(relid);

	/* Planning can call the query's functions, which whoever reviews it does not expect. */
	access_require_consent(relid);
	plans_trim();
	caller = owner_enter(table->rd_rel->relowner, definition->settings);
	foreach(cell, delta_explain(plans_get(table, definition, &fingerprint)))
		return_step((ReturnSetInfo *) fcinfo->resultinfo, lfirst(cell));
	owner_leave(caller);
	table_close(table, NoLock);
	return (Datum) 0;
}
