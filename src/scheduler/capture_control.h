/*
 * capture_control.h
 *	  Keep a database's capture worker and replication slot only while they are needed.
 */
#ifndef DT_SCHEDULER_CAPTURE_CONTROL_H
#define DT_SCHEDULER_CAPTURE_CONTROL_H

#include "scheduler/turns.h"

/* Does the database have a dynamic table or a stream?  For any process, in a transaction. */
extern bool capture_control_has_consumers(void);

/* For each pass of the scheduler, outside a transaction.  Returns when to call again. */
extern TimestampTz capture_control_work(const Turn *turn, bool has_tables);

/* Does the database have, or might it soon have, a replication slot? */
extern bool capture_control_is_needed(void);

/* Has capture passed the WAL that there was when the turn began, if it can run at all? */
extern bool capture_control_has_caught_up(void);

extern bool capture_control_is_running(void);

/* End the capture worker at once. */
extern void capture_control_terminate(void);

#endif
