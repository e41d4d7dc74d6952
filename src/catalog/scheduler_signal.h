/*
 * scheduler_signal.h
 *	  Tell the scheduler, on commit, that there is something new to read.
 *
 * A signal is not a Unix signal but a cache invalidation, so it is transactional and survives
 * PREPARE TRANSACTION.  It carries no data, and may arrive when nothing has changed.
 */
#ifndef DT_CATALOG_SCHEDULER_SIGNAL_H
#define DT_CATALOG_SCHEDULER_SIGNAL_H

#include "nodes/pg_list.h"

/* What the scheduler should read again. */
typedef enum SchedulerSignal
{
	SCHEDULER_SIGNAL_TASKS, /* also raised by a change to a watched function */
	SCHEDULER_SIGNAL_TASK_REQUESTS,
	SCHEDULER_SIGNAL_WEBHOOKS,
	SCHEDULER_SIGNAL_STREAMS, /* a restore has brought a piece of a stream */

	/* These two cannot be sent.  Any change to a foreign server, or to a role, raises them. */
	SCHEDULER_SIGNAL_WAREHOUSES,
	SCHEDULER_SIGNAL_ROLES,

	SCHEDULER_SIGNAL_COUNT
} SchedulerSignal;

/* Raise a signal when the current transaction commits, and then wake or start the scheduler. */
extern void scheduler_signal_send(SchedulerSignal kind);

/*
 * Start counting signals, and count each as raised once.  The scheduler calls this in a
 * transaction, and again if the extension has been created anew.
 */
extern void scheduler_signal_listen(void);

/*
 * A number that rises whenever this process receives the signal.  Note the number before
 * reading what the signal is about, so that a change during the reading is not missed.
 */
extern uint64 scheduler_signal_count(SchedulerSignal kind);

/*
 * Replace the list of the functions that carry tasks.  A change to any of them raises
 * SCHEDULER_SIGNAL_TASKS.
 */
extern void scheduler_signal_watch_functions(List *oids);

#endif
