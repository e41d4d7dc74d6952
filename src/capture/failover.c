/*
 * failover.c
 *	  Keep the slot fit for a standby to take over.
 *
 * The log, the offsets and the stored position reach a standby through the WAL, so
 * wherever replay ends they agree with each other and with the tables.  No transaction ID
 * in them can be assigned again after a promotion, since each is older than some commit
 * record that was replayed.  Only the copy of the slot reaches the standby by another way.
 *
 * A copy that is behind the stored position is harmless, as decoding skips to that
 * position.  A copy that is ahead of it means lost changes.  PostgreSQL copies a confirmed
 * position once the standby has the WAL up to that position, but the commit that stored
 * the position lies further on.  So we do not confirm a position until the standbys have
 * that commit too.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xlog.h"
#include "replication/slot.h"
#include "utils/timestamp.h"

#include "capture/failover.h"
#include "compat.h"
#include "internals/slot_flags.h"

/*
 * After so long we confirm anyway: a standby that is gone must not get the slot
 * invalidated on the primary.
 */
#define STANDBY_TIMEOUT_MS 60000

/* A stored position that waits to be confirmed until the standbys have received its commit. */
static struct
{
	XLogRecPtr position;
	XLogRecPtr wal_end; /* past its commit */
	TimestampTz since;
} pending;

void
failover_enable(void)
{
	slot_flags_enable_failover();
}

XLogRecPtr
failover_confirmable(XLogRecPtr stored)
{
	XLogRecPtr flushed = GetFlushRecPtr(NULL);

	Assert(MyReplicationSlot != NULL && pending.position <= stored);

	if (compat_standbys_have_received(flushed))
		return stored;
	if (pending.position <= MyReplicationSlot->data.confirmed_flush)
	{
		pending.position = stored;
		pending.wal_end = flushed;
		pending.since = GetCurrentTimestamp();
	}
	if (compat_standbys_have_received(pending.wal_end) ||
		TimestampDifferenceExceeds(pending.since, GetCurrentTimestamp(), STANDBY_TIMEOUT_MS))
		return pending.position;
	return InvalidXLogRecPtr;
}

/*
 * A standby's new copy is of no use until the slot's catalog_xmin has caught up with the
 * standby's own, which the standby reports through its physical slot.  In a quiet database
 * nothing else would advance our slot that far.
 */
bool
failover_is_awaited(XLogRecPtr stored)
{
	bool awaited = false;

	if (!COMPAT_HAS_FAILOVER_SLOTS || MyReplicationSlot->candidate_xmin_lsn <= stored)
		return false;
	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < max_replication_slots; i++)
	{
		const ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

		awaited |= slot->in_use && SlotIsPhysical(slot) && TransactionIdIsValid(slot->data.catalog_xmin) &&
				   TransactionIdFollows(slot->data.catalog_xmin, MyReplicationSlot->data.catalog_xmin);
	}
	LWLockRelease(ReplicationSlotControlLock);
	return awaited;
}
