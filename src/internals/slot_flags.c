/*
 * slot_flags.c
 *	  Change the flags of a replication slot in shared memory.
 *
 * Why it is needed: a slot can be created as a failover slot, but the copy on a
 * promoted standby keeps its flag "synced", which no function clears.  If that
 * server became a standby again, capture/orphan_slots.c would take the slot for a
 * live copy and keep it.  "failover" is set in the same step, since
 * ReplicationSlotAlter() cannot be called by the process that holds the slot.
 *
 * And from 17 on, pg_upgrade refuses a cluster that has a slot with WAL left to
 * decode, unless the slot is temporary.  No function makes a slot temporary, and
 * dropping the slot would let "pg_upgrade --check" lose changes.
 *
 * What would break it: state that PostgreSQL derives from these flags when it
 * creates or acquires a slot, a pg_upgrade that reads slots from disk, or a shutdown
 * that saves a slot although nothing has marked it dirty.
 *
 * Tests: test/t/133_standby.pl, for failover; test/t/132_upgrade.pl, for pg_upgrade.
 * Both need 17 or later for this.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "internals/slot_flags.h"

void
slot_flags_enable_failover(void)
{
#if PG_VERSION_NUM >= 170000
	ReplicationSlot *slot = MyReplicationSlot;

	/* Only the holder of a slot changes these flags, so reading them needs no lock. */
	Assert(slot != NULL && SlotIsLogical(slot));
	if (slot->data.failover && !slot->data.synced)
		return;
	SpinLockAcquire(&slot->mutex);
	slot->data.failover = true;
	slot->data.synced = false;
	SpinLockRelease(&slot->mutex);
	ReplicationSlotMarkDirty();
	ReplicationSlotSave();
#endif
}

void
slot_flags_show_as_temporary(bool (*is_wanted)(const ReplicationSlot *slot))
{
	Assert(IsBinaryUpgrade);
	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < max_replication_slots; i++)
	{
		ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

		SpinLockAcquire(&slot->mutex);
		if (is_wanted(slot))
			slot->data.persistency = RS_TEMPORARY;
		SpinLockRelease(&slot->mutex);
	}
	LWLockRelease(ReplicationSlotControlLock);
}
