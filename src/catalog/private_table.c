/*
 * private_table.c
 *	  Read and write the extension's own relations.
 *
 * They are materialized views, because no publication carries those, and are
 * left unpopulated, so that no role can SELECT from them.  Callers serialize
 * their writes with the locks of locks.h.  A write is visible to the next scan.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/extension.h"
#include "commands/sequence.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/layout.h"
#include "catalog/private_table.h"
#include "catalog/version.h"
#include "util/settings.h"

Oid
storage_extension(void)
{
	Oid extension = get_extension_oid(EXTENSION_NAME, true);

	return creating_extension && CurrentExtensionObject == extension ? InvalidOid : extension;
}

bool
storage_relation_is_uncommitted(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	bool uncommitted;

	if (!HeapTupleIsValid(tuple))
		return false;
	uncommitted = TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data));
	ReleaseSysCache(tuple);
	return uncommitted;
}

Oid
storage_filenode_under(Oid relid, Snapshot snapshot)
{
	Relation pg_class = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	Oid filenode;

	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(pg_class, ClassOidIndexId, true, snapshot, 1, &key);
	tuple = systable_getnext(scan);
	filenode = HeapTupleIsValid(tuple) ? ((Form_pg_class) GETSTRUCT(tuple))->relfilenode : InvalidOid;
	systable_endscan(scan);
	table_close(pg_class, AccessShareLock);
	return filenode;
}

/* Nothing but CREATE EXTENSION has reason to write that index's row. */
bool
storage_extension_is_uncommitted(void)
{
	return storage_relation_is_uncommitted(storage_relid(STORAGE_CAPTURE "_key"));
}

static void
report_missing(const char *name)
{
	version_report_mismatch(ERROR);
	ereport(ERROR,
			(errcode(ERRCODE_UNDEFINED_TABLE),
			 errmsg("relation \"%s.%s\" does not exist", EXTENSION_NAME, name),
			 errhint("Drop the extension and create it again.")));
}

Oid
storage_relid(const char *name)
{
	Oid relid = get_relname_relid(name, get_namespace_oid(EXTENSION_NAME, false));

	if (!OidIsValid(relid))
		report_missing(name);
	return relid;
}

Relation
storage_open(const char *name, LOCKMODE mode)
{
	Relation relation = try_relation_open(storage_relid(name), mode);

	/* DROP EXTENSION can commit between the lookup and the lock. */
	if (relation == NULL)
		report_missing(name);
	layout_check(relation);
	return relation;
}

bool
storage_owns_relation(Oid relid)
{
	Oid schema = get_rel_namespace(relid);

	return get_rel_relkind(relid) == RELKIND_MATVIEW &&
		   (schema == get_namespace_oid(EXTENSION_NAME, true) ||
			schema == get_namespace_oid(EXTENSION_NAME "_state", true)) &&
		   OidIsValid(storage_extension());
}

StorageScan *
storage_scan(const char *name, Oid key)
{
	StorageScan *scan = palloc0(sizeof(StorageScan));

	scan->name = name;
	scan->direction = ForwardScanDirection;
	scan->index_suffix = "_key";
	if (OidIsValid(key))
		ScanKeyInit(&scan->keys[scan->nkeys++], 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(key));
	return scan;
}

void
storage_scan_from(StorageScan *scan, int64 lowest)
{
	Assert(scan->nkeys == 1 && scan->scan == NULL);
	ScanKeyInit(&scan->keys[scan->nkeys++], 2, BTGreaterEqualStrategyNumber, F_INT8GE, Int64GetDatum(lowest));
}

void
storage_scan_within(StorageScan *scan, Oid key)
{
	Assert(scan->nkeys == 1 && scan->scan == NULL);
	ScanKeyInit(&scan->keys[scan->nkeys++], 2, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(key));
}

static void
open_scan(StorageScan *scan)
{
	char index_name[NAMEDATALEN];

	snprintf(index_name, sizeof(index_name), "%s%s", scan->name, scan->index_suffix);
	scan->table = storage_open(scan->name, AccessShareLock);
	scan->index = storage_open(index_name, AccessShareLock);
	if (scan->snapshot == NULL)
		scan->snapshot = scan->own_snapshot = RegisterSnapshot(GetLatestSnapshot());

	/* The scan wants its keys in terms of the table's columns. */
	for (int i = 0; i < scan->nkeys; i++)
		scan->keys[i].sk_attno = scan->index->rd_index->indkey.values[i];
	scan->scan = systable_beginscan_ordered(scan->table, scan->index, scan->snapshot, scan->nkeys, scan->keys);
}

bool
storage_next(StorageScan *scan)
{
	CHECK_FOR_INTERRUPTS();
	if (scan->scan == NULL)
		open_scan(scan);
	scan->tuple = systable_getnext_ordered(scan->scan, scan->direction);
	if (scan->tuple == NULL)
		return false;
	heap_deform_tuple(scan->tuple, RelationGetDescr(scan->table), scan->row.values, scan->row.nulls);
	return true;
}

TransactionId
storage_row_xmin(const StorageScan *scan)
{
	return HeapTupleHeaderGetRawXmin(scan->tuple->t_data);
}

static void
prepare_to_write(StorageScan *scan)
{
	if (!scan->wrote)
		LockRelation(scan->table, RowExclusiveLock);
	scan->wrote = true;
}

bool
storage_try_lock(StorageScan *scan)
{
	TupleTableSlot *slot = table_slot_create(scan->table, NULL);
	TM_FailureData failure;
	TM_Result result;

	prepare_to_write(scan);
	result = table_tuple_lock(scan->table, &scan->tuple->t_self, scan->snapshot, slot, GetCurrentCommandId(true),
							  LockTupleExclusive, LockWaitSkip, 0, &failure);
	ExecDropSingleTupleTableSlot(slot);
	return result == TM_Ok;
}

void
storage_update(StorageScan *scan, StorageRow *row)
{
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(scan->table), row->values, row->nulls);

	prepare_to_write(scan);
	CatalogTupleUpdate(scan->table, &scan->tuple->t_self, tuple);
	heap_freetuple(tuple);
}

void
storage_delete(StorageScan *scan)
{
	prepare_to_write(scan);
	CatalogTupleDelete(scan->table, &scan->tuple->t_self);
}

void
storage_end(StorageScan *scan)
{
	if (scan->scan != NULL)
	{
		systable_endscan_ordered(scan->scan);
		index_close(scan->index, AccessShareLock);
		table_close(scan->table, AccessShareLock);
		UnregisterSnapshot(scan->own_snapshot);
	}
	if (scan->wrote)
		CommandCounterIncrement();
	pfree(scan);
}

void
storage_insert(const char *name, StorageRow *row)
{
	Relation table = storage_open(name, RowExclusiveLock);
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(table), row->values, row->nulls);

	CatalogTupleInsert(table, tuple);
	heap_freetuple(tuple);
	table_close(table, NoLock);
	CommandCounterIncrement();
}

void
storage_put(const char *name, StorageRow *row)
{
	StorageScan *scan = storage_scan(name, DatumGetObjectId(row->values[0]));

	if (storage_next(scan))
		storage_update(scan, row);
	else
		storage_insert(name, row);
	storage_end(scan);
}

void
storage_delete_all(const char *name, Oid key)
{
	StorageScan *scan = storage_scan(name, key);

	while (storage_next(scan))
		storage_delete(scan);
	storage_end(scan);
}

List *
storage_keys(const char *name)
{
	List *keys = NIL;

	for (;;)
	{
		StorageScan *scan = storage_scan(name, InvalidOid);
		bool found;

		ScanKeyInit(&scan->keys[scan->nkeys++], 1, BTGreaterStrategyNumber, F_OIDGT,
					ObjectIdGetDatum(keys == NIL ? InvalidOid : llast_oid(keys)));
		found = storage_next(scan);
		if (found)
			keys = lappend_oid(keys, DatumGetObjectId(scan->row.values[0]));
		storage_end(scan);
		if (!found)
			return keys;
	}
}

int64
storage_next_id(void)
{
	return nextval_internal(storage_relid("_ids"), false);
}

void
storage_set_text(StorageRow *row, int column, const char *text)
{
	row->nulls[column] = text == NULL;
	row->values[column] = text == NULL ? (Datum) 0 : CStringGetTextDatum(text);
}

char *
storage_get_text(const StorageRow *row, int column)
{
	return row->nulls[column] ? NULL : TextDatumGetCString(row->values[column]);
}
