/*
 * webhook_dispatch.h
 *	  Hand due webhooks to workers, so that no endpoint can hold up the scheduler.
 */
#ifndef DT_SCHEDULER_WEBHOOK_DISPATCH_H
#define DT_SCHEDULER_WEBHOOK_DISPATCH_H

#include "scheduler/pool/warehouse.h"

/* Within a round of the fleet.  Returns when to call again. */
extern TimestampTz courier_dispatch(void);
extern void courier_handle_event(const JobEvent *event);

/* Is no webhook waiting to be handed out, now or later? */
extern bool courier_is_idle(void);
extern void courier_clear(void);

#endif
