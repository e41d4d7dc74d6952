/*
 * stream_sizes.c
 *	  The SQL function _stream_sizes(): how much each stream holds, beside the size of its tables.
 */
#include "postgres.h"

#include "funcapi.h"

#include "catalog/access.h"
#include "catalog/private_table.h"
#include "monitor/row.h"
#include "stream/backlog.h"
#include "util/settings.h"

PG_FUNCTION_INFO_V1(dt_stream_sizes);

Datum
dt_stream_sizes(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	settings_require_preload();
	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, private_table_keys(PRIVATE_STREAMS))
	{
		Oid relid = lfirst_oid(cell);
		Row row = {0};
		BacklogSize size;
		int64 table_bytes;

		if (!access_may_monitor(relid))
			continue;
		size = backlog_size(relid);
		table_bytes = backlog_table_bytes(relid);
		row_add_oid(&row, relid);
		row_add_count(&row, size.log_bytes + size.saved_bytes);
		row_add(&row, Int64GetDatum(table_bytes), table_bytes < 0);
		row_add_count(&row, (int64) setting_max_backlog * 1024);
		row_emit(&row, fcinfo);
	}
	return (Datum) 0;
}
