/*
 * webhook_dispatch.h
 *	  Hand due webhooks to workers, so that no endpoint can hold up the scheduler.
 */
#ifndef DT_SCHEDULER_WEBHOOK_DISPATCH_H
#define DT_SCHEDULER_WEBHOOK_DISPATCH_H

#include "scheduler/pool/warehouse.h"

/* Within a round of the fleet.  Returns when to call again. */
extern TimestampTz webhook_dispatch_due(void);
extern void webhook_dispatch_handle_event(const JobEvent *event);

/* Is no webhook waiting to be handed out, now or later? */
extern bool webhook_dispatch_is_idle(void);
extern void webhook_dispatch_clear(void);

#endif
