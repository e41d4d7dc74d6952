/*
 * restored_tasks.h
 *	  Resume the tasks that came with a restore or a copy, once that is over.
 */
#ifndef DT_SCHEDULER_MAINTENANCE_RESTORED_TASKS_H
#define DT_SCHEDULER_MAINTENANCE_RESTORED_TASKS_H

#include "datatype/timestamp.h"

/*
 * For each pass of the scheduler, outside a transaction.  Returns when to call again; DT_NOEND if
 * no task is waiting.
 */
extern TimestampTz restored_tasks_resume(void);

#endif
