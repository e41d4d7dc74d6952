/*
 * result_writer.h
 *	  Insert, update and delete a dynamic table's rows, keeping its indexes.
 *
 * All writes belong to the current command, so the active snapshot goes on
 * showing the table as it was.
 */
#ifndef DT_REFRESH_TARGET_RESULT_WRITER_H
#define DT_REFRESH_TARGET_RESULT_WRITER_H

#include "executor/tuptable.h"

#include "refresh/target/result.h"

typedef struct ResultWriter ResultWriter;

extern ResultWriter *result_writer_begin(Relation table);

/* Free the writer, and return what it wrote. */
extern ResultCounts result_writer_end(ResultWriter *writer);

extern void result_writer_delete(ResultWriter *writer, ItemPointer tid);

/*
 * Update a stored row, which counts as a deletion and an insertion.  Returns false, and writes
 * nothing, if that would change a column of a unique index: a row that is yet to be deleted may
 * still have the new value.
 */
extern bool result_writer_try_update(ResultWriter *writer, TupleTableSlot *stored,
									 const Datum *values, const bool *nulls);

/* Insert every row of a set that has no removals. */
extern void result_writer_insert(ResultWriter *writer, RowSet *rows);

/* Put a row into a virtual slot without copying its values, and return the slot. */
extern TupleTableSlot *result_fill_slot(TupleTableSlot *slot, const Datum *values,
										const bool *nulls);

#endif
