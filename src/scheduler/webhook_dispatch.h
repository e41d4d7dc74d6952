/*
 * webhook_dispatch.h
 *	  Hand due webhooks to workers, so that no endpoint can hold up the scheduler.
 */
#ifndef DT_SCHEDULER_WEBHOOK_DISPATCH_H
#define DT_SCHEDULER_WEBHOOK_DISPATCH_H

#include "scheduler/pool/warehouse.h"

/*
 * Start a job for each integration that has a webhook due.  Call this within a round
 * (pool_manager.c), outside a transaction.  Returns when to call again.
 */
extern TimestampTz webhook_dispatch_due(void);

/* Note the end of a JOB_WEBHOOKS. */
extern void webhook_dispatch_handle_event(const JobEvent *event);

/* Is no webhook waiting to be handed out, now or later? */
extern bool webhook_dispatch_is_idle(void);

/* Forget the jobs that are running, after their workers have been told to exit. */
extern void webhook_dispatch_clear(void);

#endif
