/*
 * restored_tables.c
 *	  Put off the first load of restored dynamic tables until the restore is over.
 *
 * A restore creates a dynamic table before it has loaded the table's sources and granted its
 * owner's privileges.  catalog/restore.c tells whether a session of a restore is connected.  There
 * are short gaps between such sessions, so a first load also waits for a moment after the last was
 * seen.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "catalog/private_table.h"
#include "catalog/restore.h"
#include "scheduler/maintenance/restored_tables.h"
#include "scheduler/turns.h"

/* The length of that wait.  pg_restore --jobs closes its first session before it opens the others. */
#define RECONNECT_MS 2000

void
restored_table_note(ScheduledTable *table)
{
	PrivateScan *scan = private_table_scan(PRIVATE_STATUS, table->relid);
	TimestampTz *after = &turn_notes()->first_loads_after;

	Assert(!table->loaded);
	/* Only a restore makes a table with no status row, and its first session may be over already. */
	if (!private_table_next(scan))
	{
		/* Go on with the wait of the last turn: one that began afresh with each turn would never end. */
		if (*after == 0 || !turn_follows_pause())
			*after = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RECONNECT_MS);
		table->postponed_until = *after;
	}
	private_table_end(scan);
}

bool
restored_table_must_wait(ScheduledTable *table, TimestampTz now)
{
	Assert(!table->loaded);
	if (!restore_is_under_way())
		return false;
	turn_notes()->first_loads_after = TimestampTzPlusMilliseconds(now, RECONNECT_MS);
	table->postponed_until = Max(table->postponed_until, turn_notes()->first_loads_after);
	return true;
}
