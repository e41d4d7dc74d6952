/*
 * class_row.c
 *	  Update a relation's row in pg_class, under the tuple lock that the server expects.
 *
 * From 15.9, 16.5 and 17.1 on, whoever updates a row of pg_class must lock that row,
 * or else an update in place, such as VACUUM's, can be lost.  relreplident.c and
 * relrewrite.c make their updates through this file.
 *
 * Why it is needed: a library that was built for an earlier minor release may be
 * loaded by a later one.  It cannot link to SearchSysCacheLockedCopy1(), for then
 * the earlier release would not load it.  So it looks for that function with
 * dlsym().  A library that is built for a later release calls the function as usual.
 *
 * What would break it: a server that has the function and does not export it, or
 * another rule for the lock.
 *
 * Test: any, such as sql/sources.sql.  With assertions, each update checks that
 * dlsym() would find the function.  .ci/run also runs that suite on a release
 * without the function.
 */
#include "postgres.h"

#include <dlfcn.h>

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "storage/lmgr.h"
#include "utils/syscache.h"

#include "internals/class_row.h"

typedef HeapTuple (*LockingLookup)(int cache, Datum key);

/* NULL if the server has no such function. */
#define find_locking_lookup() ((LockingLookup) dlsym(RTLD_DEFAULT, "SearchSysCacheLockedCopy1"))

#ifdef InplaceUpdateTupleLock

static HeapTuple
copy_and_lock(Relation catalog, Oid relid)
{
	Assert(find_locking_lookup() == SearchSysCacheLockedCopy1);
	return SearchSysCacheLockedCopy1(RELOID, ObjectIdGetDatum(relid));
}

#else

#define InplaceUpdateTupleLock ExclusiveLock

static HeapTuple
copy_and_lock(Relation catalog, Oid relid)
{
	LockingLookup lookup = find_locking_lookup();
	HeapTuple tuple;

	if (lookup != NULL)
		return lookup(RELOID, ObjectIdGetDatum(relid));

	/* This server needs no lock.  One is taken only so that class_row_end() has one to release. */
	tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	if (HeapTupleIsValid(tuple))
		LockTuple(catalog, &tuple->t_self, InplaceUpdateTupleLock);
	return tuple;
}

#endif

ClassRow
class_row_begin(Oid relid)
{
	Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple = copy_and_lock(catalog, relid);

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	return (ClassRow){(Form_pg_class) GETSTRUCT(tuple), catalog, tuple};
}

void
class_row_end(ClassRow row, bool is_changed)
{
	/* The update sets t_self to the new version, but the lock is on the old one. */
	ItemPointerData locked = row.tuple->t_self;

	if (is_changed)
		CatalogTupleUpdate(row.catalog, &locked, row.tuple);
	UnlockTuple(row.catalog, &locked, InplaceUpdateTupleLock);
	table_close(row.catalog, RowExclusiveLock);
	CommandCounterIncrement();
}
