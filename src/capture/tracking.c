/*
 * tracking.c
 *	  Record which relations have their changes logged.
 *
 * A tracked table has a row in _sources and REPLICA IDENTITY FULL.  That is set
 * in pg_class directly: only writers look at it, so unlike ALTER TABLE this
 * need not lock out readers.  An identity index keeps its mark meanwhile.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "capture/tracking.h"
#include "catalog/private_table.h"

bool
tracking_is_on(Oid relid)
{
	PrivateScan *scan = private_table_scan(PRIVATE_SOURCES, relid);
	bool found = private_table_next(scan);

	private_table_end(scan);
	return found;
}

char
tracking_former_identity(Oid relid)
{
	PrivateScan *scan = private_table_scan(PRIVATE_SOURCES, relid);
	char former = 0;

	if (private_table_next(scan))
		former = DatumGetChar(scan->row.values[SOURCE_FORMER_IDENTITY]);
	private_table_end(scan);
	return former;
}

void
tracking_remember(Oid relid, char former_identity)
{
	PrivateRow row = {0};

	row.values[SOURCE_RELID] = ObjectIdGetDatum(relid);
	row.values[SOURCE_FORMER_IDENTITY] = CharGetDatum(former_identity);
	private_table_put(PRIVATE_SOURCES, &row);
}

/*
 * A commit can be decoded before it is visible, hence the dirty scan.  That
 * could miss a row as it is updated, which the second scan then sees.
 */
List *
tracking_candidates(void)
{
	SnapshotData dirty;
	Snapshot snapshots[] = {&dirty, NULL};
	List *relids = NIL;

	InitDirtySnapshot(dirty);
	for (size_t i = 0; i < lengthof(snapshots); i++)
	{
		PrivateScan *scan = private_table_scan(PRIVATE_SOURCES, InvalidOid);

		scan->snapshot = snapshots[i];
		while (private_table_next(scan))
			relids = lappend_oid(relids, DatumGetObjectId(scan->row.values[SOURCE_RELID]));
		private_table_end(scan);
	}
	list_sort(relids, list_oid_cmp);
	list_deduplicate_oid(relids);
	return relids;
}
