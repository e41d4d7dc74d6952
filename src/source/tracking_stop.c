/*
 * tracking_stop.c
 *	  Trim a source's log, and stop tracking a source that has no consumer.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "storage/lmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "capture/tracking.h"
#include "catalog/locks.h"
#include "catalog/private_table.h"
#include "changelog/log.h"
#include "source/replica_identity.h"
#include "source/subscriber.h"
#include "source/tracking_stop.h"
#include "util/shared.h"

/* Writers need not wait: nobody cares any more what they log. */
static bool
stop_tracking(Oid relid)
{
	char former;

	if (!ConditionalLockRelationOid(relid, ShareUpdateExclusiveLock))
		return false;
	former = tracking_former_identity(relid);
	if (former != 0)
	{
		replica_identity_restore(relid, former);
		private_table_delete_all(PRIVATE_SOURCES, relid);
	}

	/* Should capture look before this commits, the orphans that it logs bring us back. */
	shared_advance_tracking_version();
	return true;
}

/* Returns whether the relation has a consumer, as even a dropped partition can. */
static bool
find_horizon(Oid relid, int64 *horizon)
{
	return offset_count_consumers(relid, horizon) > 0;
}

TrimOutcome
tracking_trim(Oid relid, int limit)
{
	int64 horizon;
	bool settled;

	/* Version 0.1.0, or a session without the library, may have left a subscription stuck. */
	if (!subscriber_try_restore_identity(relid))
		return TIDY_BUSY;
	if (find_horizon(relid, &horizon) && !changelog_has_batch_before(relid, horizon))
		return TIDY_DONE;

	/* Only with this lock is no consumer on its way in. */
	if (!lock_take(relid, LOCK_TO_TRIM, LOCK_NO_WAIT))
		return TIDY_BUSY;
	settled = find_horizon(relid, &horizon) || stop_tracking(relid);
	if (!changelog_trim(relid, horizon, limit))
		return TIDY_MORE;
	return settled ? TIDY_DONE : TIDY_BUSY;
}

void
tracking_stop_all(Oid sources_relid)
{
	/* By a heap scan, because the index is gone by now. */
	Relation sources = table_open(sources_relid, AccessShareLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	SysScanDesc scan = systable_beginscan(sources, InvalidOid, false, snapshot, 0, NULL);
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		PrivateRow row;

		heap_deform_tuple(tuple, RelationGetDescr(sources), row.values, row.nulls);
		LockRelationOid(DatumGetObjectId(row.values[SOURCE_RELID]), ShareUpdateExclusiveLock);
		replica_identity_restore(DatumGetObjectId(row.values[SOURCE_RELID]), DatumGetChar(row.values[SOURCE_FORMER_IDENTITY]));
	}
	systable_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(sources, NoLock);
}
