/*
 * row_id.h
 *	  Which rows are versions of the same row.
 */
#ifndef DT_STREAM_ROW_ID_H
#define DT_STREAM_ROW_ID_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

#include "changelog/log.h"

typedef struct RowId
{
	uint64 high;
	uint64 low;
} RowId;

typedef struct Identities Identities;

/* "key" has columns from 1, or is NIL.  It lives in the current memory context. */
extern Identities *row_ids_create(TupleDesc desc, List *key);
extern void row_ids_end(Identities *identities);

/* Without a key, only the log tells which row an update made of which. */
extern void row_ids_follow(Identities *identities, const LogChange *change);

/* Of a row at the range's start or, with "is_new", at its end. */
extern RowId row_ids_find(Identities *identities, const Datum *values, const bool *nulls, bool is_new);

#endif
