/*
 * scheduler_signal.h
 *	  Tell the scheduler, on commit, that there is something new to read.
 */
#ifndef DT_CATALOG_SCHEDULER_SIGNAL_H
#define DT_CATALOG_SCHEDULER_SIGNAL_H

#include "nodes/pg_list.h"

typedef enum Doorbell
{
	DOORBELL_TASKS, /* also rung by a change to a watched function */
	DOORBELL_TASK_REQUESTS,
	DOORBELL_WEBHOOKS,
	DOORBELL_WAREHOUSES, /* rung only by changes to foreign servers */
	DOORBELL_ROLES,		 /* rung only by changes to roles */
	DOORBELL_COUNT
} Doorbell;

extern void doorbell_ring(Doorbell bell);

/* For the scheduler, in a transaction.  Every bell then counts as rung. */
extern void doorbell_listen(void);

/* Rises with each ring.  Note it before reading what the bell is about. */
extern uint64 doorbell_rings(Doorbell bell);

/* A change to one of these functions, and to no other, rings DOORBELL_TASKS. */
extern void doorbell_watch_functions(List *oids);

#endif
