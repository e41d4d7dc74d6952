/*
 * restored_tables.h
 *	  Put off the first load of restored dynamic tables until the restore is over.
 */
#ifndef DT_SCHEDULER_MAINTENANCE_RESTORED_TABLES_H
#define DT_SCHEDULER_MAINTENANCE_RESTORED_TABLES_H

#include "scheduler/schedule.h"

/* For tables that await their first load: when one is first seen, and when it falls due. */
extern void restored_table_note(ScheduledTable *table);
extern bool restored_table_must_wait(ScheduledTable *table, TimestampTz now);

#endif
