/*
 * row.c
 *	  Build the rows of a set-returning function, a column at a time.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/timestamp.h"

#include "monitor/row.h"

void
row_add(Row *row, Datum value, bool is_null)
{
	Assert(row->count < (int) lengthof(row->columns.values));

	row->columns.values[row->count] = value;
	row->columns.nulls[row->count++] = is_null;
}

void
row_add_text(Row *row, const char *text)
{
	Assert(row->count < (int) lengthof(row->columns.values));

	private_table_set_text(&row->columns, row->count++, text);
}

void
row_add_oid(Row *row, Oid oid)
{
	row_add(row, ObjectIdGetDatum(oid), !OidIsValid(oid));
}

void
row_add_count(Row *row, int64 count)
{
	row_add(row, Int64GetDatum(count), count < 0);
}

void
row_add_time(Row *row, TimestampTz time)
{
	row_add(row, TimestampTzGetDatum(time), time == 0);
}

void
row_add_oids(Row *row, List *oids)
{
	ArrayBuildState *array = initArrayResult(OIDOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, oids)
		accumArrayResult(array, ObjectIdGetDatum(lfirst_oid(cell)), false, OIDOID, CurrentMemoryContext);
	row_add(row, makeArrayResult(array, CurrentMemoryContext), false);
}

void
row_emit(Row *row, FunctionCallInfo fcinfo)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	if (row->count != result->setDesc->natts)
		elog(ERROR, "a row of %d columns does not fit a result of %d", row->count, result->setDesc->natts);
	tuplestore_putvalues(result->setResult, result->setDesc, row->columns.values, row->columns.nulls);
}
