/*
 * retention.h
 *	  Keep a stream that nobody consumes from holding the log for ever.
 */
#ifndef DT_STREAM_RETENTION_H
#define DT_STREAM_RETENTION_H

#include "datatype/timestamp.h"

/*
 * Release the offsets of stale streams, renew empty streams, and forget dropped ones.
 * This is for the scheduler, and passes over a stream whose lock it cannot get at once.
 * Returns when to call it again if nothing is written meanwhile.
 */
extern TimestampTz retention_enforce(void);

/* Start the retention of every stream anew.  This waits for the streams' locks. */
extern void retention_renew_all(void);

/*
 * Delete what the private tables have about dropped streams, but for those whose lock
 * cannot be had at once.
 */
extern void retention_forget_dropped(void);

#endif
