/*
 * hashsort.c
 *	  Bring together weighted rows that have the same hash.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"

#include "delta/hashsort.h"

/* The hash and the weight come first, where comparisons reach them cheaply. */
#define LEADING_COLUMNS 2

HashSort *
hashsort_begin(TupleDesc desc, int ncolumns)
{
	HashSort *sort = palloc0(sizeof(HashSort));
	TupleDesc wide = CreateTemplateTupleDesc(LEADING_COLUMNS + ncolumns);
	AttrNumber keys[] = {1, 2};
	Oid operators[] = {Int8LessOperator, Int8LessOperator};
	Oid collations[] = {InvalidOid, InvalidOid};
	bool nulls_first[] = {false, false};

	TupleDescInitBuiltinEntry(wide, 1, "hash", INT8OID, -1, 0);
	TupleDescInitBuiltinEntry(wide, 2, "negated_weight", INT8OID, -1, 0);
	for (int i = 1; i <= ncolumns; i++)
		TupleDescCopyEntry(wide, LEADING_COLUMNS + i, desc, i);

	sort->input = MakeSingleTupleTableSlot(wide, &TTSOpsVirtual);
	sort->output = MakeSingleTupleTableSlot(wide, &TTSOpsMinimalTuple);
	sort->values = sort->output->tts_values + LEADING_COLUMNS;
	sort->nulls = sort->output->tts_isnull + LEADING_COLUMNS;
	sort->sort = tuplesort_begin_heap(wide, LEADING_COLUMNS, keys, operators, collations,
									  nulls_first, work_mem, NULL, TUPLESORT_NONE);
	return sort;
}

void
hashsort_add(HashSort *sort, int64 hash, const Datum *values, const bool *nulls, int64 weight)
{
	TupleTableSlot *slot = ExecClearTuple(sort->input);
	int ncolumns = slot->tts_tupleDescriptor->natts - LEADING_COLUMNS;

	slot->tts_values[0] = Int64GetDatum(hash);
	slot->tts_values[1] = Int64GetDatum(-weight);
	slot->tts_isnull[0] = slot->tts_isnull[1] = false;
	memcpy(slot->tts_values + LEADING_COLUMNS, values, ncolumns * sizeof(Datum));
	memcpy(slot->tts_isnull + LEADING_COLUMNS, nulls, ncolumns * sizeof(bool));
	tuplesort_puttupleslot(sort->sort, ExecStoreVirtualTuple(slot));
}

bool
hashsort_next(HashSort *sort)
{
	CHECK_FOR_INTERRUPTS();
	if (!sort->sorted)
		tuplesort_performsort(sort->sort);
	sort->sorted = true;

	if (!tuplesort_gettupleslot(sort->sort, true, false, sort->output, NULL))
		return false;
	slot_getallattrs(sort->output);
	sort->hash = DatumGetInt64(sort->output->tts_values[0]);
	sort->weight = -DatumGetInt64(sort->output->tts_values[1]);
	return true;
}

void
hashsort_end(HashSort *sort)
{
	TupleDesc wide = sort->input->tts_tupleDescriptor;

	ExecDropSingleTupleTableSlot(sort->input);
	ExecDropSingleTupleTableSlot(sort->output);
	tuplesort_end(sort->sort);
	FreeTupleDesc(wide);
	pfree(sort);
}
