/*
 * heap_insert_options.h
 *	  Insert a row that outlasts a rollback, or that logical decoding cannot read.
 */
#ifndef DT_INTERNALS_HEAP_INSERT_OPTIONS_H
#define DT_INTERNALS_HEAP_INSERT_OPTIONS_H

#include "storage/itemptr.h"
#include "utils/relcache.h"

/*
 * For both functions, the caller holds RowExclusiveLock on the table.  Its indexes
 * must be on plain columns, in which the row has no NULL.
 */

/*
 * Insert a row that every snapshot sees at once, and that stays if the transaction
 * aborts.  The WAL writer soon makes the row durable.  Returns where the row is.
 */
extern ItemPointerData heap_insert_frozen(Relation table, Datum *values, bool *nulls);

/* Insert a row whose WAL record lacks what logical decoding needs to read the row. */
extern void heap_insert_undecodable(Relation table, Datum *values, bool *nulls);

#endif
