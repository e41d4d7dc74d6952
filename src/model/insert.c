/*
 * insert.c
 *	  Add a row to one of the extension's relations, with options of heap_insert().
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "model/insert.h"

static void
index_row(Relation table, Oid index_oid, const PrivateRow *row, ItemPointer tid)
{
	Relation index = index_open(index_oid, RowExclusiveLock);
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS] = {0};

	for (int i = 0; i < index->rd_index->indnatts; i++)
		values[i] = row->values[index->rd_index->indkey.values[i] - 1];

	/* REINDEX CONCURRENTLY lists its new index before that can take a row. */
	if (index->rd_index->indisready)
		index_insert(index, values, nulls, tid, table, index->rd_index->indisunique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO,
					 false, BuildIndexInfo(index));
	index_close(index, NoLock);
}

ItemPointerData
insert_with_options(Relation table, PrivateRow *row, int options)
{
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(table), row->values, row->nulls);
	List *indexes = RelationGetIndexList(table);
	ListCell *cell;

	/* No rollback would take away a frozen row that a cancel had left out of an index. */
	HOLD_INTERRUPTS();
	heap_insert(table, tuple, GetCurrentCommandId(true), options, NULL);
	foreach(cell, indexes)
		index_row(table, lfirst_oid(cell), row, &tuple->t_self);
	RESUME_INTERRUPTS();
	return tuple->t_self;
}
