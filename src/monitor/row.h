/*
 * row.h
 *	  Build the rows of a set-returning function, a column at a time.
 */
#ifndef DT_MONITOR_ROW_H
#define DT_MONITOR_ROW_H

#include "datatype/timestamp.h"
#include "fmgr.h"
#include "nodes/pg_list.h"

#include "catalog/private_table.h"

/* Start from {0}, and add the columns in order. */
typedef struct Row
{
	PrivateRow columns;
	int count;
} Row;

extern void row_add(Row *row, Datum value, bool is_null);

/* These add NULL for a null pointer, an invalid OID, a negative count and the time 0. */
extern void row_add_text(Row *row, const char *text);
extern void row_add_oid(Row *row, Oid oid);
extern void row_add_count(Row *row, int64 count);
extern void row_add_time(Row *row, TimestampTz time);

/* Add a list of OIDs as an array. */
extern void row_add_oids(Row *row, List *oids);

/* Append the row to the result of a function that has called InitMaterializedSRF(). */
extern void row_emit(Row *row, FunctionCallInfo fcinfo);

#endif
