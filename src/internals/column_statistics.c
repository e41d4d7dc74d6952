/*
 * column_statistics.c
 *	  Set columns' statistics targets, and take the values out of their statistics.
 *
 * This file updates pg_attribute.attstattarget and pg_statistic directly.
 * refresh/state_statistics.c says what for.
 *
 * Why it is needed: no statement removes the sampled values from statistics and
 * keeps the rest, and the functions that restore statistics came only with
 * PostgreSQL 18.  ALTER ... SET STATISTICS would set the targets, but it fires the
 * user's event triggers, and is refused while the session has the relation open.
 *
 * What would break it: statistics that hold a column's values elsewhere than in
 * pg_statistic.stavaluesN, a planner that expects a slot of some kind to be filled,
 * or another type or meaning of attstattarget.
 *
 * Test: test/t/148_state_statistics.pl.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_statistic.h"
#include "storage/lmgr.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "internals/column_statistics.h"

static int
count_columns(Oid relid)
{
	Relation relation = table_open(relid, NoLock);
	int count = RelationGetNumberOfAttributes(relation);

	Assert(CheckRelationLockedByMe(relation, ShareUpdateExclusiveLock, true));
	table_close(relation, NoLock);
	return count;
}

void
column_statistics_set_target(Oid relid, int16 target, bool (*is_wanted)(Oid type))
{
	Relation catalog = table_open(AttributeRelationId, RowExclusiveLock);
	int field = Anum_pg_attribute_attstattarget;
	Datum value = Int16GetDatum(target);
	bool isnull = false;

	for (int column = count_columns(relid); column > 0; column--)
	{
		HeapTuple tuple = SearchSysCacheCopyAttNum(relid, (AttrNumber) column);

		if (tuple == NULL || (is_wanted != NULL && !is_wanted(((Form_pg_attribute) GETSTRUCT(tuple))->atttypid)))
			continue;
		tuple = heap_modify_tuple_by_cols(tuple, RelationGetDescr(catalog), 1, &field, &value, &isnull);
		CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	}
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

/* "tuple" is a row of pg_statistic. */
static void
empty_slots_with_values(Relation catalog, HeapTuple tuple)
{
	Datum values[Natts_pg_statistic];
	bool nulls[Natts_pg_statistic];

	heap_deform_tuple(tuple, RelationGetDescr(catalog), values, nulls);
	for (int slot = 0; slot < STATISTIC_NUM_SLOTS; slot++)
	{
		if (nulls[Anum_pg_statistic_stavalues1 - 1 + slot])
			continue;
		values[Anum_pg_statistic_stakind1 - 1 + slot] = Int16GetDatum(0);
		values[Anum_pg_statistic_staop1 - 1 + slot] = ObjectIdGetDatum(InvalidOid);
		values[Anum_pg_statistic_stacoll1 - 1 + slot] = ObjectIdGetDatum(InvalidOid);
		nulls[Anum_pg_statistic_stanumbers1 - 1 + slot] = true;
		nulls[Anum_pg_statistic_stavalues1 - 1 + slot] = true;
	}
	CatalogTupleUpdate(catalog, &tuple->t_self, heap_form_tuple(RelationGetDescr(catalog), values, nulls));
}

void
column_statistics_delete_values(Oid relid)
{
	Relation catalog = table_open(StatisticRelationId, RowExclusiveLock);

	for (int column = count_columns(relid); column > 0; column--)
	{
		HeapTuple tuple = SearchSysCacheCopy3(STATRELATTINH, ObjectIdGetDatum(relid), Int16GetDatum((int16) column),
											  BoolGetDatum(false));

		if (tuple != NULL)
			empty_slots_with_values(catalog, tuple);
	}
	table_close(catalog, RowExclusiveLock);
}
