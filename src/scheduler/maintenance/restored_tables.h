/*
 * restored_tables.h
 *	  Put off the first load of restored dynamic tables until the restore is over.
 */
#ifndef DT_SCHEDULER_MAINTENANCE_RESTORED_TABLES_H
#define DT_SCHEDULER_MAINTENANCE_RESTORED_TABLES_H

#include "scheduler/schedule.h"

/* For tables that await their first load: when one is first seen, and when it falls due. */
extern void after_restore_note_table(ScheduledTable *table);
extern bool after_restore_holds_first_load(ScheduledTable *table, TimestampTz now);

#endif
