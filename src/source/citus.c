/*
 * citus.c
 *	  What Citus has done, or is doing, with a table.
 *
 * A Citus table is an empty heap whose reads and writes go to shards, so its
 * own WAL shows none of its changes.  Citus has no C interface for other
 * extensions.  This file reads its documented catalog pg_dist_partition, with
 * no SQL, since callers include hooks and the scheduler.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "parser/parse_func.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "internals/citus_variable.h"
#include "source/citus.h"

/* pg_dist_partition.repmodel of a table that every node has a copy of. */
#define REPLICATION_MODEL_REFERENCE 't'

/* InvalidOid if this database does not have Citus. */
static Oid
find_catalog(void)
{
	return get_relname_relid("pg_dist_partition", PG_CATALOG_NAMESPACE);
}

bool
citus_is_installed(void)
{
	return OidIsValid(find_catalog());
}

/* Zero for a null. */
static Datum
column_value(Relation catalog, HeapTuple tuple, const char *name)
{
	AttrNumber attno = get_attnum(RelationGetRelid(catalog), name);
	bool isnull;

	if (attno == InvalidAttrNumber)
		elog(ERROR, "pg_dist_partition has no column \"%s\"", name);
	return heap_getattr(tuple, attno, RelationGetDescr(catalog), &isnull);
}

static const char *
describe(Relation catalog, HeapTuple tuple)
{
	if (DatumGetChar(column_value(catalog, tuple, "repmodel")) == REPLICATION_MODEL_REFERENCE)
		return "is a Citus reference table";

	/* Only a local table is in no colocation group. */
	if (DatumGetInt32(column_value(catalog, tuple, "colocationid")) == 0)
		return "is a local table that Citus manages";
	return "is a Citus distributed table";
}

const char *
citus_obstacle(Oid relid)
{
	Oid catalog_oid = find_catalog();
	const char *obstacle = NULL;
	Relation catalog;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	Oid index;

	if (!OidIsValid(catalog_oid))
		return NULL;
	catalog = table_open(catalog_oid, AccessShareLock);
	index = get_relname_relid("pg_dist_partition_logical_relid_index", PG_CATALOG_NAMESPACE);
	ScanKeyInit(&key, get_attnum(catalog_oid, "logicalrelid"), BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, index, OidIsValid(index), NULL, 1, &key);
	if ((tuple = systable_getnext(scan)) != NULL)
		obstacle = describe(catalog, tuple);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return obstacle;
}

List *
citus_tables_changed(void)
{
	Oid catalog_oid = find_catalog();
	List *relids = NIL;
	Relation catalog;
	SysScanDesc scan;
	HeapTuple tuple;

	if (!OidIsValid(catalog_oid))
		return NIL;
	catalog = table_open(catalog_oid, AccessShareLock);
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	while ((tuple = systable_getnext(scan)) != NULL)
		if (TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data)))
			relids = lappend_oid(relids, DatumGetObjectId(column_value(catalog, tuple, "logicalrelid")));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return relids;
}

bool
citus_is_shard(Oid relid)
{
	Oid argument = REGCLASSOID;
	Oid function = LookupFuncName(list_make2(makeString("pg_catalog"), makeString("relation_is_a_known_shard")), 1, &argument, true);

	return OidIsValid(function) && DatumGetBool(OidFunctionCall1(function, ObjectIdGetDatum(relid)));
}

bool
citus_is_converting(void)
{
	return citus_is_installed() && citus_variable_is_converting();
}
