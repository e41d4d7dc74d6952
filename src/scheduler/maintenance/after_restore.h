/*
 * after_restore.h
 *	  Take up work in a database that was restored, copied or upgraded.
 */
#ifndef DT_SCHEDULER_MAINTENANCE_AFTER_RESTORE_H
#define DT_SCHEDULER_MAINTENANCE_AFTER_RESTORE_H

#include "datatype/timestamp.h"

#include "scheduler/schedule.h"

/* Call outside a transaction, before capture or any job starts. */
extern void after_restore_settle(void);

/* For tables that await their first load: when one is first seen, and when it falls due. */
extern void after_restore_note_table(ScheduledTable *table);
extern bool after_restore_holds_first_load(ScheduledTable *table, TimestampTz now);

/* Resume the tasks that came with it, once it is whole.  Returns when to call again. */
extern TimestampTz after_restore_resume_tasks(void);

#endif
