/*
 * view_column.c
 *	  Change the type of a view's column in place.
 *
 * This file writes pg_attribute and pg_depend as ALTER TABLE does for a table's column.
 *
 * Why it is needed: PostgreSQL refuses a new type for a column that a view reads, and has no
 * statement that changes a view's types.  A stream is a view, and dropping it to create another
 * would lose its OID, under which its changes are kept, and its grants and comments.
 *
 * What would break it: another field of pg_attribute that is copied from the type, or another
 * catalog that records the types of a view.
 *
 * Test: test/t/205_stream_columns.pl.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "rewrite/rewriteSupport.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "internals/view_column.h"

/* Scan the rows of pg_depend that have a column as the dependent object or, with "is_referenced", as the other. */
static SysScanDesc
scan_column(Relation catalog, Oid relid, AttrNumber column, bool is_referenced)
{
	AttrNumber first = is_referenced ? Anum_pg_depend_refclassid : Anum_pg_depend_classid;
	ScanKeyData keys[3];

	ScanKeyInit(&keys[0], first, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(RelationRelationId));
	ScanKeyInit(&keys[1], (AttrNumber) (first + 1), BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	ScanKeyInit(&keys[2], (AttrNumber) (first + 2), BTEqualStrategyNumber, F_INT4EQ, Int32GetDatum(column));
	return systable_beginscan(catalog, is_referenced ? DependReferenceIndexId : DependDependerIndexId, true, NULL,
							  lengthof(keys), keys);
}

void
view_column_release(Oid view, Oid table, AttrNumber column)
{
	Oid rule = get_rewrite_oid(view, ViewSelectRuleName, false);
	Relation catalog = table_open(DependRelationId, RowExclusiveLock);
	SysScanDesc scan = scan_column(catalog, table, column, true);

	for (HeapTuple row; (row = systable_getnext(scan)) != NULL;)
		if (((Form_pg_depend) GETSTRUCT(row))->classid == RewriteRelationId && ((Form_pg_depend) GETSTRUCT(row))->objid == rule)
			CatalogTupleDelete(catalog, &row->t_self);
	systable_endscan(scan);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

char *
view_column_user(Oid view, AttrNumber column)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	SysScanDesc scan = scan_column(catalog, view, column, true);
	HeapTuple row = systable_getnext(scan);
	char *description = NULL;

	if (row != NULL)
	{
		Form_pg_depend form = (Form_pg_depend) GETSTRUCT(row);

		description = getObjectDescription(&(ObjectAddress){form->classid, form->objid, form->objsubid}, false);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return description;
}

static void
record_type(const FormData_pg_attribute *attribute)
{
	ObjectAddress column = {RelationRelationId, attribute->attrelid, attribute->attnum};
	Relation catalog = table_open(DependRelationId, RowExclusiveLock);
	SysScanDesc scan = scan_column(catalog, attribute->attrelid, attribute->attnum, false);

	for (HeapTuple row; (row = systable_getnext(scan)) != NULL;)
		CatalogTupleDelete(catalog, &row->t_self);
	systable_endscan(scan);
	table_close(catalog, RowExclusiveLock);
	recordDependencyOn(&column, &(ObjectAddress){TypeRelationId, attribute->atttypid}, DEPENDENCY_NORMAL);
	if (OidIsValid(attribute->attcollation))
		recordDependencyOn(&column, &(ObjectAddress){CollationRelationId, attribute->attcollation}, DEPENDENCY_NORMAL);
}

static HeapTuple
copy_attribute(Oid relid, AttrNumber column)
{
	HeapTuple row = SearchSysCacheCopy2(ATTNUM, ObjectIdGetDatum(relid), Int16GetDatum(column));

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for attribute %d of relation %u", column, relid);
	return row;
}

void
view_column_copy_type(Oid view, AttrNumber column, Oid table, AttrNumber table_column)
{
	const FormData_pg_attribute *from = (Form_pg_attribute) GETSTRUCT(copy_attribute(table, table_column));
	Relation catalog = table_open(AttributeRelationId, RowExclusiveLock);
	HeapTuple row = copy_attribute(view, column);
	Form_pg_attribute to = (Form_pg_attribute) GETSTRUCT(row);

	to->atttypid = from->atttypid;
	to->atttypmod = from->atttypmod;
	to->attcollation = from->attcollation;
	to->attlen = from->attlen;
	to->attbyval = from->attbyval;
	to->attalign = from->attalign;
	to->attstorage = get_typstorage(from->atttypid);
	CatalogTupleUpdate(catalog, &row->t_self, row);
	table_close(catalog, RowExclusiveLock);
	record_type(to);
	CommandCounterIncrement();
}
