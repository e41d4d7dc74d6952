/*
 * task_roots.h
 *	  Decide when each graph of tasks needs looking at.
 */
#ifndef DT_SCHEDULER_TASK_ROOTS_H
#define DT_SCHEDULER_TASK_ROOTS_H

#include "datatype/timestamp.h"

/* Start what is due and queue what is ready, for a moment.  Returns when to call again. */
extern TimestampTz task_roots_work(void);

/*
 * Note for the next scheduler where it is to follow the tasks' schedules from.
 * Returns false if this one still knows something that is not stored.
 */
extern bool task_roots_hand_over(void);

extern bool task_roots_exist(void);
extern void task_roots_clear(void);

#endif
