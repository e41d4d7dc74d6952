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
#include "stream/source.h"

/* What is needed to compute the IDs during one read of a stream. */
typedef struct RowIdState RowIdState;

/*
 * "key" has the positions in "desc", from 1, of the key's columns, or is NIL.  The result
 * lives in the current memory context.  It may open a temporary file, so call
 * row_ids_end() before the transaction commits.
 */
extern RowIdState *row_ids_create(Oid stream, TupleDesc desc, List *key);

/* The same for the rows that a stream shows, whose equal keys get one ID as far as Stream.folded_key says. */
extern RowIdState *row_ids_of_source(const StreamSource *source);

extern void row_ids_end(RowIdState *row_ids);

/*
 * Call for each change of a table, in the log's order, before any row_ids_find().  Without
 * a key, only the log tells which old row an update turned into which new row.
 */
extern void row_ids_follow(RowIdState *row_ids, const LogChange *change);

/* The ID of a row that existed at the range's start or, with "is_new", at its end. */
extern RowId row_ids_find(RowIdState *row_ids, const Datum *values, const bool *nulls, bool is_new);

/*
 * Append what row_ids_follow() has learned to a stream's saved changes, or learn it again from
 * there.  The finished rows are netted, and so do not tell their updates themselves.
 */
extern void row_ids_save(const RowIdState *row_ids, Oid stream);
extern void row_ids_load(RowIdState *row_ids, Oid stream, Snapshot snapshot);

/* The columns of the part SAVED_ROW_IDS. */
extern TupleDesc row_ids_saved_columns(void);

/*
 * A keyless row gets another ID when its values are converted.  Tell of each finished row that
 * is, and the last function then replaces the stream's saved IDs.
 */
typedef struct RowIdConversion RowIdConversion;

extern RowIdConversion *row_ids_begin_conversion(Oid stream, TupleDesc from, TupleDesc to);
extern void row_ids_convert_row(RowIdConversion *conversion, const Datum *old_values, const bool *old_nulls,
								const Datum *values, const bool *nulls);
extern void row_ids_end_conversion(RowIdConversion *conversion, Oid stream);

#endif
