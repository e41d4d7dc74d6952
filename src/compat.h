/*
 * compat.h
 *	  Differences between the versions of PostgreSQL that we build on.
 */
#ifndef DT_COMPAT_H
#define DT_COMPAT_H

#include "access/genam.h"
#include "access/tableam.h"
#include "commands/defrem.h"
#include "executor/executor.h"

/* Create an index without checking privileges, on a table that may be open. */
static inline ObjectAddress
compat_define_index(Oid table, IndexStmt *statement)
{
#if PG_VERSION_NUM >= 160000
	return DefineIndex(table, statement, InvalidOid, InvalidOid, InvalidOid, -1,
					   false, false, false, false, true);
#else
	return DefineIndex(table, statement, InvalidOid, InvalidOid, InvalidOid,
					   false, false, false, false, true);
#endif
}

static inline IndexScanDesc
compat_index_beginscan(Relation table, Relation index, Snapshot snapshot, int nkeys)
{
#if PG_VERSION_NUM >= 180000
	return index_beginscan(table, index, snapshot, NULL, nkeys, 0);
#else
	return index_beginscan(table, index, snapshot, nkeys, 0);
#endif
}

static inline void
compat_insert_index_tuples(ResultRelInfo *target, EState *estate, TupleTableSlot *slot)
{
#if PG_VERSION_NUM >= 160000
	ExecInsertIndexTuples(target, slot, estate, false, false, NULL, NIL, false);
#else
	ExecInsertIndexTuples(target, slot, estate, false, false, NULL, NIL);
#endif
}

/* Update a row, and those indexes that need it. */
static inline void
compat_update_tuple(ResultRelInfo *target, EState *estate, ItemPointer old, TupleTableSlot *slot,
					Snapshot snapshot)
{
#if PG_VERSION_NUM >= 160000
	TU_UpdateIndexes indexes;

	simple_table_tuple_update(target->ri_RelationDesc, old, slot, snapshot, &indexes);
	if (indexes != TU_None)
		ExecInsertIndexTuples(target, slot, estate, true, false, NULL, NIL, indexes == TU_Summarizing);
#else
	bool indexes;

	simple_table_tuple_update(target->ri_RelationDesc, old, slot, snapshot, &indexes);
	if (indexes)
		ExecInsertIndexTuples(target, slot, estate, true, false, NULL, NIL);
#endif
}

#endif
