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

typedef struct StateTable
{
	int number;
	Bitmapset *columns;
	Bitmapset *keys;	/* by which its rows are grouped */
	Bitmapset *unique;	/* columns in which no value repeats */
	Bitmapset *indexed; /* columns by which the rehearsal looked for rows */
} StateTable;

typedef struct OpenStateTable
{
	/* The row that state_table_next() read; valid until the next call. */
	ItemPointerData tid;
	Datum *values;
	bool *nulls;

	/* Private. */
	DeltaRun *run;
	StateTable *state_table;
	Relation heap;
	Relation hash_index;
	CatalogIndexState indexes;
	IndexScanDesc scan;
	TupleTableSlot *slot;
	bool fillfactor_lowered;
	Bitmapset *wide; /* positions that were given a value too wide for a B-tree */
	MemoryContext context;
} OpenStateTable;

extern StateTable *state_table_declare(Op *op, const Bitmapset *columns, const Bitmapset *keys);
extern Rel *state_table_rows(DeltaRun *run, StateTable *state_table, const Bitmapset *columns, const RowLookup *lookup);

/* A rebuild makes the store when it is opened, and indexes it when it is closed. */
extern OpenStateTable *state_table_open(DeltaRun *run, StateTable *state_table);
extern void state_table_close(OpenStateTable *open);

/* A scan does not see what was written since the store was opened. */
extern void state_table_scan(OpenStateTable *open, int64 low_hash, int64 high_hash);
extern bool state_table_next(OpenStateTable *open);

extern void state_table_insert(OpenStateTable *open, int64 hash, const Datum *values, const bool *nulls);
extern void state_table_update(OpenStateTable *open, ItemPointer tid, int64 hash, const Datum *values, const bool *nulls);
extern void state_table_delete(OpenStateTable *open, ItemPointer tid);

extern void state_table_contradicted(void) __attribute__((noreturn));

#endif
