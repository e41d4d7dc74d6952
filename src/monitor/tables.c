/*
 * tables.c
 *	  The views that list dynamic tables and their sources.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/timestamp.h"

#include "catalog/access.h"
#include "catalog/graph.h"
#include "catalog/private_table.h"
#include "changelog/log.h"
#include "refresh/state.h"
#include "refresh/status.h"
#include "util/freshness.h"
#include "util/settings.h"

PG_FUNCTION_INFO_V1(dt_tables);
PG_FUNCTION_INFO_V1(dt_state_bytes);
PG_FUNCTION_INFO_V1(dt_sources);

static void
set_value(PrivateRow *row, int column, bool known, Datum value)
{
	row->values[column] = value;
	row->nulls[column] = !known;
}

static const char *
state_reason(const GraphNode *node)
{
	if (node->suspended_by == NULL)
		return NULL;
	return psprintf("%s%s", node->suspended_by != node ? "UPSTREAM_" : "",
					suspension_name(node->suspended_by->definition->suspension));
}

static PrivateRow
table_row(const GraphNode *node)
{
	const Definition *definition = node->definition;
	TableStatus status = status_read(node->relid, NULL);
	Freshness live = {0};
	bool measured = freshness_read(node->relid, &live) && live.lag != 0 && live.until > live.since;
	TimestampTz data_timestamp = Max(status.data_timestamp, live.data_timestamp);
	bool loaded = status.epoch != 0;
	bool full = status.full_reason != NULL || definition->mode == REFRESH_FULL;
	PrivateRow row = {0};
	int column = 0;

	row.values[column++] = ObjectIdGetDatum(node->relid);
	private_table_set_text(&row, column++, definition->lag.text);
	set_value(&row, column++, node->effective_lag != NO_LAG, duration_datum(node->effective_lag));
	set_value(&row, column++, loaded, duration_datum(Max(GetCurrentTimestamp() - data_timestamp, 0)));
	set_value(&row, column++, measured, duration_datum(live.maximum_lag));
	set_value(&row, column++, measured,
			  Float8GetDatum(1 - (double) live.time_above_lag / (double) Max(live.until - live.since, 1)));
	private_table_set_text(&row, column++, refresh_mode_name(full ? REFRESH_FULL : REFRESH_INCREMENTAL));
	private_table_set_text(&row, column++, status.full_reason);
	private_table_set_text(&row, column++, refresh_mode_name(definition->mode));
	private_table_set_text(&row, column++, definition->warehouse);
	private_table_set_text(&row, column++, definition->initialization_warehouse);
	private_table_set_text(&row, column++, node->suspended_by != NULL ? "SUSPENDED" : "RUNNING");
	private_table_set_text(&row, column++, state_reason(node));
	set_value(&row, column++, loaded, TimestampTzGetDatum(data_timestamp));
	set_value(&row, column++, loaded, Int64GetDatum(status.rows));
	return row;
}

Datum
dt_tables(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	settings_require_preload();
	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, graph_load_all()->nodes)
	{
		const GraphNode *node = lfirst(cell);
		PrivateRow row;

		if (!access_may_monitor(node->relid))
			continue;
		row = table_row(node);
		tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
	}
	return (Datum) 0;
}

Datum
dt_state_bytes(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(state_bytes(PG_GETARG_OID(0)));
}

Datum
dt_sources(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, list_union_oid(private_table_keys(PRIVATE_SOURCES), private_table_keys(PRIVATE_LOG)))
	{
		Oid relid = lfirst_oid(cell);
		PrivateRow row = {0};
		LogUsage usage;

		if (!access_may_monitor(relid))
			continue;
		usage = changelog_usage(relid);
		row.values[0] = ObjectIdGetDatum(relid);
		row.values[1] = Int64GetDatum(list_length(offset_list_consumers(relid)));
		row.values[2] = Int64GetDatum(usage.batches);
		row.values[3] = Int64GetDatum(usage.changes);
		row.values[4] = Int64GetDatum(usage.bytes);
		tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
	}
	return (Datum) 0;
}
