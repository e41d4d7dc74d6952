/*
 * after_restore.h
 *	  Take up work in a database that was restored, copied or upgraded.
 */
#ifndef DT_SCHEDULER_MAINTENANCE_AFTER_RESTORE_H
#define DT_SCHEDULER_MAINTENANCE_AFTER_RESTORE_H

#include "datatype/timestamp.h"

#include "scheduler/schedule.h"

/* Call outside a transaction, before capture or any job starts. */
extern void arrival_settle(void);

/* For tables that await their first load: when one is first seen, and when it falls due. */
extern void arrival_note_table(ScheduledTable *table);
extern bool arrival_holds_first_load(ScheduledTable *table, TimestampTz now);

/* Resume the tasks that came with it, once it is whole.  Returns when to call again. */
extern TimestampTz arrival_resume_tasks(void);

#endif
