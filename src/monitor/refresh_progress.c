/*
 * refresh_progress.c
 *	  The rows of the view "refresh_progress": the refreshes that are under way.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"

#include "catalog/access.h"
#include "monitor/row.h"
#include "refresh/activity.h"
#include "util/settings.h"

PG_FUNCTION_INFO_V1(dt_refresh_progress);

Datum
dt_refresh_progress(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	settings_require_preload();
	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, activity_list())
	{
		const Activity *activity = lfirst(cell);
		Row row = {0};

		/* The first test is for a table that is still being created, which this session cannot look up. */
		if (!has_privs_of_role(GetUserId(), activity->owner) && !access_may_monitor(activity->relid))
			continue;
		row_add_text(&row, NameStr(activity->name));
		row_add_text(&row, NameStr(activity->schema_name));
		row_add(&row, Int32GetDatum(activity->pid), false);
		row_add_text(&row, history_trigger_name(activity->trigger));
		row_add_text(&row, history_action_name(activity->action));
		row_add_text(&row, activity->rows_computed < 0 ? "COMPUTING" : "WRITING");
		row_add_time(&row, activity->start_time);
		row_add_count(&row, activity->changes);
		row_add_count(&row, activity->source_rows_read);
		row_add_count(&row, activity->source_rows_estimate);
		row_add_count(&row, activity->rows_computed);
		row_add_count(&row, activity->rows_written);
		row_add_oid(&row, activity->relid);
		row_emit(&row, fcinfo);
	}
	return (Datum) 0;
}
