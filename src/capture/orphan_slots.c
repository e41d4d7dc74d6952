/*
 * orphan_slots.c
 *	  Drop or hide our replication slots where no capture worker will use them.
 *
 * No administrator created these slots, so none will think of dropping them.  Left alone,
 * one would keep WAL until the disk is full, and stand in the way of pg_upgrade.
 */
#include "postgres.h"

#include "access/timeline.h"
#include "access/xlogrecovery.h"
#include "replication/slot.h"
#include "replication/walreceiver.h"

#include "capture/orphan_slots.h"
#include "compat.h"
#include "internals/slot_flags.h"
#include "util/settings.h"

static bool
is_ours(const ReplicationSlot *slot)
{
	return slot->in_use && SlotIsLogical(slot) && strcmp(NameStr(slot->data.plugin), EXTENSION_NAME) == 0;
}

/* Copies of our slots, of all databases. */
static List *
list_slots(void)
{
	List *slots = NIL;

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < max_replication_slots; i++)
	{
		ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];
		ReplicationSlot *copy = palloc(sizeof(ReplicationSlot));

		SpinLockAcquire(&slot->mutex);
		*copy = *slot;
		SpinLockRelease(&slot->mutex);
		if (is_ours(copy))
			slots = lappend(slots, copy);
	}
	LWLockRelease(ReplicationSlotControlLock);
	return slots;
}

/* Drop a slot and log the reason, unless a process has acquired it.  Returns whether it was dropped. */
static bool
drop_if_idle(const ReplicationSlot *slot, const char *reason)
{
	if (slot->active_pid != 0)
		return false;
	ereport(LOG,
			(errmsg("dynamic_tables drops replication slot \"%s\"", NameStr(slot->data.name)),
			 errdetail_internal("%s", reason)));
	ReplicationSlotDrop(NameStr(slot->data.name), true);
	return true;
}

/*
 * Being a standby is not enough, since failover managers start a primary as a standby and
 * then promote it.  The server has to be streaming from another, on a later timeline than
 * the slot's position.
 */
void
orphan_slots_drop_superseded(void)
{
	TimeLineID replayed;
	ListCell *cell;

	if (!WalRcvStreaming())
		return;
	(void) GetXLogReplayRecPtr(&replayed);
	foreach(cell, list_slots())
	{
		const ReplicationSlot *slot = lfirst(cell);

		/* A new slot may not have been confirmed yet. */
		XLogRecPtr position = Max(slot->data.confirmed_flush, slot->data.restart_lsn);

		if (!compat_slot_is_synced(slot) && tliOfPointInHistory(position, readTimeLineHistory(replayed)) != replayed)
			(void) drop_if_idle(slot, "Another server has taken over as the primary.");
	}
}

List *
orphan_slots_list_databases(void)
{
	List *databases = NIL;
	ListCell *cell;

	foreach(cell, list_slots())
		databases = list_append_unique_oid(databases, ((const ReplicationSlot *) lfirst(cell))->data.database);
	return databases;
}

bool
orphan_slots_drop_unserved(Oid database)
{
	bool dropped_all = true;
	ListCell *cell;

	foreach(cell, list_slots())
	{
		const ReplicationSlot *slot = lfirst(cell);

		if (slot->data.database == database)
			dropped_all &= drop_if_idle(slot, "Its database is invalid, or a template that allows no connections.");
	}
	return dropped_all;
}

/*
 * From 17 on, pg_upgrade carries slots over, and refuses a slot that is behind any commit.
 * Ours always is: it is behind the commit that stored its position.  It would be of no use
 * in the new cluster, so we show it as temporary, which pg_upgrade passes over.  Nothing
 * writes that to disk, so after pg_upgrade --check the old cluster still has the slot.
 */
void
orphan_slots_hide_from_upgrade(void)
{
	slot_flags_show_as_temporary(is_ours);
}
