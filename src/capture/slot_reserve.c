/*
 * slot_reserve.c
 *	  Leave the server some of its replication slots.
 *
 * pg_basebackup, standbys and subscriptions need slots too, and each database with a
 * dynamic table or a stream takes one.  The first such database may take any slot that is
 * free.  Further ones leave a fifth of max_replication_slots free, and at least one.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_extension.h"
#include "miscadmin.h"
#include "replication/slot.h"
#include "storage/lmgr.h"

#include "capture/slot.h"
#include "capture/slot_reserve.h"
#include "util/settings.h"

#define SERVER_SHARE_DIVISOR 5

/* How many slots the second and further databases must leave free. */
static int
slots_left_free(void)
{
	return Max(max_replication_slots / SERVER_SHARE_DIVISOR, 1);
}

bool
slot_has_room(void)
{
	int free_slots = 0;
	bool has_ours = false;

	if (slot_exists())
		return true;
	for (int i = 0; i < max_replication_slots; i++)
	{
		NameData name;

		if (!ReplicationSlotName(i, &name))
			free_slots++;
		else
			has_ours |= strncmp(NameStr(name), EXTENSION_NAME "_", strlen(EXTENSION_NAME "_")) == 0;
	}
	return free_slots > (has_ours ? slots_left_free() : 0);
}

void
slot_report_no_room(int level)
{
	ereport(level,
			(errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			 errmsg("no replication slot is free for dynamic_tables"),
			 errdetail("Each database with a dynamic table or a stream needs one, and of the server's %d none can be spared.  "
					   "Until one can, dynamic tables here are recomputed in full, and streams cannot follow tables.",
					   max_replication_slots),
			 errhint("Run ALTER SYSTEM SET max_replication_slots = %d; and then restart the server.",
					 max_replication_slots + slots_left_free() + 4)));
}

void
slot_claim_room(void)
{
	Assert(IsTransactionState());

	LockSharedObject(ExtensionRelationId, InvalidOid, 1, ExclusiveLock);
	if (!slot_has_room())
		slot_report_no_room(ERROR);
}
