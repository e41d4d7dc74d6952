/*
 * state_table.h
 *	  The heaps in which operators keep rows between refreshes.
 *
 * A store holds an indexed hash, then its columns.  The operator chooses the
 * hash; see stored.h for stores that simply hold an operator's output.
 */
#ifndef DT_DELTA_STATE_TABLE_H
#define DT_DELTA_STATE_TABLE_H

#include "access/genam.h"
#include "catalog/indexing.h"

#include "delta/operator.h"

typedef struct Store
{
	int number;
	Bitmapset *columns;
	Bitmapset *keys;	/* by which its rows are grouped */
	Bitmapset *unique;	/* columns in which no value repeats */
	Bitmapset *indexed; /* columns by which the rehearsal looked for rows */
} Store;

typedef struct OpenStore
{
	/* The row that store_next() read; valid until the next call. */
	ItemPointerData tid;
	Datum *values;
	bool *nulls;

	/* Private. */
	Run *run;
	Store *store;
	Relation heap;
	Relation hash_index;
	CatalogIndexState indexes;
	IndexScanDesc scan;
	TupleTableSlot *slot;
	bool roomy;
	Bitmapset *wide; /* positions that were given a value too wide for a B-tree */
	MemoryContext context;
} OpenStore;

extern Store *store_declare(Op *op, const Bitmapset *columns, const Bitmapset *keys);
extern Rel *store_rows(Run *run, Store *store, const Bitmapset *columns, const Lookup *lookup);

/* A rebuild makes the store when it is opened, and indexes it when it is closed. */
extern OpenStore *store_open(Run *run, Store *store);
extern void store_close(OpenStore *open);

/* A scan does not see what was written since the store was opened. */
extern void store_scan(OpenStore *open, int64 low_hash, int64 high_hash);
extern bool store_next(OpenStore *open);

extern void store_insert(OpenStore *open, int64 hash, const Datum *values, const bool *nulls);
extern void store_update(OpenStore *open, ItemPointer tid, int64 hash, const Datum *values, const bool *nulls);
extern void store_delete(OpenStore *open, ItemPointer tid);

extern void store_contradicted(void) __attribute__((noreturn));

#endif
