/*
 * continuity_dispatch.h
 *	  Hand to a worker the streams that have to be taken up, or that lack a checksum.
 */
#ifndef DT_SCHEDULER_CONTINUITY_DISPATCH_H
#define DT_SCHEDULER_CONTINUITY_DISPATCH_H

#include "scheduler/pool/job.h"

/* Start a job if a stream needs one.  Call this in a round of the pool manager. */
extern void continuity_dispatch_due(void);

extern void continuity_dispatch_handle_event(const JobEvent *event);

/* Forget the job and what was found, after DROP EXTENSION. */
extern void continuity_dispatch_clear(void);

#endif
