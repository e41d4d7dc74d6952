/*
 * restored_tables.c
 *	  Put off the first load of restored dynamic tables until the restore is over.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "catalog/private_table.h"
#include "catalog/restore.h"
#include "scheduler/maintenance/restored_tables.h"
#include "scheduler/turns.h"

/* pg_restore --jobs closes its first session before it opens the others. */
#define RECONNECT_MS 2000

/* Only a restore makes a table with no status, and its first session may be over already. */
void
restored_table_note(ScheduledTable *table)
{
	PrivateScan *scan = private_table_scan(PRIVATE_STATUS, table->relid);
	TimestampTz *after = &turn_notes()->first_loads_after;

	if (!private_table_next(scan))
	{
		/* A wait that began afresh with each turn would never end. */
		if (*after == 0 || !turn_follows_pause())
			*after = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RECONNECT_MS);
		table->postponed_until = *after;
	}
	private_table_end(scan);
}

/* Its sources may be half loaded, and its owner still without privileges. */
bool
restored_table_must_wait(ScheduledTable *table, TimestampTz now)
{
	if (!restore_is_under_way())
		return false;
	turn_notes()->first_loads_after = TimestampTzPlusMilliseconds(now, RECONNECT_MS);
	table->postponed_until = Max(table->postponed_until, turn_notes()->first_loads_after);
	return true;
}
