/*
 * dispatch.h
 *	  Decide which tables to refresh now, and vouch for those that need none.
 */
#ifndef DT_SCHEDULER_DISPATCH_H
#define DT_SCHEDULER_DISPATCH_H

#include "access/xlogdefs.h"

#include "scheduler/schedule.h"
#include "scheduler/pool/warehouse.h"

typedef struct Dispatcher
{
	Schedule schedule;
	uint64 epoch;

	/* Tables that are clean once capture is at this position were so at that time. */
	XLogRecPtr probe_position; /* invalid if there is no probe */
	TimestampTz probe_time;
} Dispatcher;

/* Within a round of the fleet.  Returns when there will next be something to do. */
extern TimestampTz dispatch_due_tables(Dispatcher *dispatcher);

extern void dispatch_handle_event(Dispatcher *dispatcher, const JobEvent *event);

#endif
