/*
 * row_id.h
 *	  Compute metadata$row_id, which tells which rows are versions of the same row.
 */
#ifndef DT_STREAM_ROW_ID_H
#define DT_STREAM_ROW_ID_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

#include "changelog/log.h"
#include "stream/row_id_map.h"

/* What is needed to compute the IDs during one read of a stream. */
typedef struct RowIdState RowIdState;

/*
 * "key" has the positions in "desc", from 1, of the key's columns, or is NIL.  The result
 * lives in the current memory context.  It may open a temporary file, so call
 * row_ids_end() before the transaction commits.
 */
extern RowIdState *row_ids_create(TupleDesc desc, List *key);
extern void row_ids_end(RowIdState *row_ids);

/*
 * Call for each change of a table, in the log's order, before any row_ids_find().  Without
 * a key, only the log tells which old row an update turned into which new row.
 */
extern void row_ids_follow(RowIdState *row_ids, const LogChange *change);

/* The ID of a row that existed at the range's start or, with "is_new", at its end. */
extern RowId row_ids_find(RowIdState *row_ids, const Datum *values, const bool *nulls, bool is_new);

#endif
