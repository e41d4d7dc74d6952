/*
 * scheduler_signal.h
 *	  Tell the scheduler, on commit, that there is something new to read.
 */
#ifndef DT_CATALOG_SCHEDULER_SIGNAL_H
#define DT_CATALOG_SCHEDULER_SIGNAL_H

#include "nodes/pg_list.h"

typedef enum SchedulerSignal
{
	SCHEDULER_SIGNAL_TASKS, /* also rung by a change to a watched function */
	SCHEDULER_SIGNAL_TASK_REQUESTS,
	SCHEDULER_SIGNAL_WEBHOOKS,
	SCHEDULER_SIGNAL_WAREHOUSES, /* rung only by changes to foreign servers */
	SCHEDULER_SIGNAL_ROLES,		 /* rung only by changes to roles */
	SCHEDULER_SIGNAL_COUNT
} SchedulerSignal;

extern void scheduler_signal_send(SchedulerSignal bell);

/* For the scheduler, in a transaction.  Every bell then counts as rung. */
extern void scheduler_signal_listen(void);

/* Rises with each ring.  Note it before reading what the bell is about. */
extern uint64 scheduler_signal_count(SchedulerSignal bell);

/* A change to one of these functions, and to no other, rings SCHEDULER_SIGNAL_TASKS. */
extern void scheduler_signal_watch_functions(List *oids);

#endif
