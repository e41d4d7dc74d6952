/*
 * restored_tasks.h
 *	  Resume the tasks that came with a restore or a copy, once that is over.
 */
#ifndef DT_SCHEDULER_MAINTENANCE_RESTORED_TASKS_H
#define DT_SCHEDULER_MAINTENANCE_RESTORED_TASKS_H

#include "datatype/timestamp.h"

/* Resume the tasks that came with it, once it is whole.  Returns when to call again. */
extern TimestampTz restored_tasks_resume(void);

#endif
