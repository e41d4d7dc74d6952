/*
 * restored_streams.h
 *	  Choose when to start the streams that a restore has brought.
 */
#ifndef DT_SCHEDULER_RESTORED_STREAMS_H
#define DT_SCHEDULER_RESTORED_STREAMS_H

#include "datatype/timestamp.h"

/* Call in each round of the pool manager, outside a transaction.  Returns when to call again, or DT_NOEND if no stream waits. */
extern TimestampTz restored_streams_start(bool has_turn);

/* The job is over or abandoned.  "any_differs" is the result of restored_start_streams(). */
extern void restored_streams_end_job(bool any_differs);

#endif
