/*
 * expectations_view.c
 *	  The rows of the view "expectations".
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"

#include "catalog/access.h"
#include "monitor/row.h"
#include "expectation/expectation.h"
#include "util/settings.h"

PG_FUNCTION_INFO_V1(dt_expectations);

static const char *
state_name(const ExpectationCount *count)
{
	if (count->error != NULL)
		return "BROKEN";
	if (!count->known)
		return "UNCHECKED";
	return count->violations > 0 ? "VIOLATED" : "MET";
}

static void
emit_expectation(FunctionCallInfo fcinfo, Oid relid, const Expectation *expectation)
{
	ExpectationCount count = expectation_read_count(relid, expectation->name);
	Row row = {0};

	row_add_oid(&row, relid);
	row_add_text(&row, expectation->name);
	row_add_text(&row, expectation->condition);
	row_add_text(&row, expectation->fails ? "FAIL" : "WARN");
	row_add_text(&row, state_name(&count));
	row_add_count(&row, count.known ? count.violations : -1);
	row_add_text(&row, access_is_owner(relid, GetUserId()) ? count.error : NULL);
	row_emit(&row, fcinfo);
}

Datum
dt_expectations(PG_FUNCTION_ARGS)
{
	ListCell *table;
	ListCell *cell;

	settings_require_preload();
	InitMaterializedSRF(fcinfo, 0);
	foreach(table, definition_relids())
		if (is_dynamic_table(lfirst_oid(table)) && access_may_monitor(lfirst_oid(table)))
			foreach(cell, definition_read(lfirst_oid(table))->expectations)
				emit_expectation(fcinfo, lfirst_oid(table), lfirst(cell));
	return (Datum) 0;
}
