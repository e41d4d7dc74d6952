/*
 * result_index.h
 *	  Find a dynamic table's rows by their key.
 *
 * An empty key stands for all columns.
 */
#ifndef DT_REFRESH_TARGET_RESULT_INDEX_H
#define DT_REFRESH_TARGET_RESULT_INDEX_H

#include "executor/tuptable.h"

#include "refresh/target/result.h"

typedef struct ResultLookup ResultLookup;

/* NULL if no index serves the key.  Reads under the active snapshot. */
extern ResultLookup *result_lookup_begin(Relation table, List *key);
extern void result_lookup_end(ResultLookup *lookup);

/* Start on the stored rows that may have the same key as this row. */
extern void result_lookup_seek(ResultLookup *lookup, const Datum *values, const bool *nulls);

/* The next of those rows, or NULL. */
extern TupleTableSlot *result_lookup_next(ResultLookup *lookup);

#endif
