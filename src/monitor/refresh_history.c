/*
 * refresh_history.c
 *	  Find the entries that refresh_history() returns.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/dbcommands.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "catalog/access.h"
#include "catalog/definition.h"
#include "refresh/history.h"
#include "util/arguments.h"

PG_FUNCTION_INFO_V1(dt_refresh_history);

typedef struct RefreshHistoryFilter
{
	const char *prefix;
	bool errors_only;
	TimestampTz start; /* this and the next bound the data timestamp, inclusively */
	TimestampTz end;
	int limit; /* for each table; the SQL function applies it again to the whole */
} RefreshHistoryFilter;

/* Does the table's name, with or without its schema, begin with the prefix?  False if the table is gone. */
static bool
has_prefix(Oid relid, const char *prefix)
{
	const char *name = get_rel_name(relid);
	const char *schema = get_namespace_name(get_rel_namespace(relid));

	return name != NULL && schema != NULL &&
		   (strncmp(name, prefix, strlen(prefix)) == 0 ||
			strncmp(psprintf("%s.%s", schema, name), prefix, strlen(prefix)) == 0);
}

static void
return_entries(ReturnSetInfo *result, Oid relid, const RefreshHistoryFilter *filter)
{
	PrivateScan *scan = history_scan(relid);
	HistoryEntry entry;

	for (int count = 0; count < filter->limit && history_next(scan, &entry);)
	{
		HeapTuple record;

		if ((filter->errors_only && entry.state == STATE_SUCCEEDED) || entry.data_timestamp < filter->start ||
			entry.data_timestamp > filter->end)
			continue;
		record = history_record(&entry, result->setDesc);
		tuplestore_puttuple(result->setResult, record);
		heap_freetuple(record);
		count++;
	}
	private_table_end(scan);
}

Datum
dt_refresh_history(PG_FUNCTION_ARGS)
{
	RefreshHistoryFilter filter = {
		.prefix = PG_ARGISNULL(1) ? "" : argument_optional_text(fcinfo, 1),
		.errors_only = argument_flag(fcinfo, 2),
		.start = PG_ARGISNULL(3) ? DT_NOBEGIN : PG_GETARG_TIMESTAMPTZ(3),
		.end = PG_ARGISNULL(4) ? DT_NOEND : PG_GETARG_TIMESTAMPTZ(4),
		.limit = PG_ARGISNULL(5) ? INT_MAX : PG_GETARG_INT32(5),
	};
	List *relids;
	ListCell *cell;

	if (PG_ARGISNULL(0))
		relids = private_table_keys(PRIVATE_HISTORY);
	else
	{
		relids = list_make1_oid(RangeVarGetRelid(argument_name(fcinfo, 0), NoLock, false));
		access_require_dynamic(linitial_oid(relids));
	}

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, relids)
		if (has_prefix(lfirst_oid(cell), filter.prefix) && access_may_monitor(lfirst_oid(cell)))
			return_entries((ReturnSetInfo *) fcinfo->resultinfo, lfirst_oid(cell), &filter);
	return (Datum) 0;
}
