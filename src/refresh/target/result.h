/*
 * result.h
 *	  Write a refresh's outcome into the dynamic table's own heap.
 *
 * Callers hold the refresh lock, have become the owner, and have pushed a
 * snapshot that shows the table as the last refresh left it.  Nothing here
 * makes a reader wait.
 */
#ifndef DT_REFRESH_TARGET_RESULT_H
#define DT_REFRESH_TARGET_RESULT_H

#include "nodes/pg_list.h"
#include "utils/relcache.h"

#include "delta/rowset.h"

typedef struct ResultCounts
{
	int64 inserted;
	int64 deleted;
} ResultCounts;

/*
 * Give the table the index that finds its rows, unless it has one: on "key"
 * (column numbers; a hint, which need not be unique) or on a hash of the row.
 * Cheap when there is nothing to do.  Call it after a first load.
 */
extern void result_ensure_index(Relation table, List *key);

/* Follows the table's name in the name of that index. */
#define RESULT_INDEX_LABEL "dynamic_idx"

/* Drop the index that result_ensure_index() made, if any. */
extern void result_drop_index(Oid relid);

/*
 * Apply consolidated changes; the caller keeps the set.  A removal that finds
 * no row raises ERRCODE_DATA_CORRUPTED.
 */
extern ResultCounts result_apply(Relation table, List *key, RowSet *changes);

/*
 * Make the table hold exactly "rows", which this frees, by writing only what
 * differs, and mark it populated.  Needs no index.  Unless "changes" is NULL,
 * it receives what was written, for the caller to free.
 */
extern ResultCounts result_replace(Relation table, RowSet *rows, RowSet **changes);

/* What would turn the table into "rows", which this frees.  Writes nothing. */
extern RowSet *result_difference(Relation table, RowSet *rows);

#endif
