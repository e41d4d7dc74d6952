/*
 * capture_control.h
 *	  Keep a database's capture worker and replication slot only while they are needed.
 */
#ifndef DT_SCHEDULER_CAPTURE_CONTROL_H
#define DT_SCHEDULER_CAPTURE_CONTROL_H

#include "scheduler/turns.h"

/* Does the database have a dynamic table or a stream?  For any process, in a transaction. */
extern bool capture_control_has_consumers(void);

/*
 * Start or stop capture, or drop the replication slot, as needed.  For each pass of the scheduler,
 * outside a transaction.  "has_tables" says that capture is needed, without a look at the catalog.
 * Returns when to call again.
 */
extern TimestampTz capture_control_work(const Turn *turn, bool has_tables);

/* Does the database have, or might it soon have, a replication slot? */
extern bool capture_control_is_needed(void);

/*
 * Has capture read the WAL that there was when the turn began?  Also true if it is not needed or
 * has no slot.
 */
extern bool capture_control_has_caught_up(void);

/* Has this scheduler started a capture worker, and not yet seen it exit? */
extern bool capture_control_is_running(void);

/* Terminate the capture worker without waiting for it, and forget all state. */
extern void capture_control_terminate(void);

#endif
