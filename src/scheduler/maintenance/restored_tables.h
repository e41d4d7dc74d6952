/*
 * restored_tables.h
 *	  Put off the first load of restored dynamic tables until the restore is over.
 */
#ifndef DT_SCHEDULER_MAINTENANCE_RESTORED_TABLES_H
#define DT_SCHEDULER_MAINTENANCE_RESTORED_TABLES_H

#include "scheduler/schedule.h"

/*
 * For a table that awaits its first load, when the scheduler first sees it: postpone that load if a
 * restore created the table.  Needs a transaction.
 */
extern void restored_table_note(ScheduledTable *table);

/* For such a table in each round: is a restore under way?  If so, this postpones the load again. */
extern bool restored_table_must_wait(ScheduledTable *table, TimestampTz now);

#endif
