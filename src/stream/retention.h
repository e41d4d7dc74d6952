/*
 * retention.h
 *	  Keep a stream that nobody consumes from holding the log for ever.
 */
#ifndef DT_STREAM_RETENTION_H
#define DT_STREAM_RETENTION_H

#include "datatype/timestamp.h"

/* For the scheduler: never waits.  Returns when the clock will next give it work. */
extern TimestampTz retention_enforce(void);

/* Start the retention of every stream anew.  This waits for the streams' locks. */
extern void retention_renew_all(void);

/* Clear away what dropped streams have left. */
extern void retention_forget_dropped(void);

#endif
