/*
 * restored_streams.h
 *	  Choose when to start the streams that a restore has brought.
 */
#ifndef DT_SCHEDULER_RESTORED_STREAMS_H
#define DT_SCHEDULER_RESTORED_STREAMS_H

#include "datatype/timestamp.h"

/* Call in each pass, outside a transaction.  Returns when to call again, or DT_NOEND if no stream waits. */
extern TimestampTz restored_streams_start(void);

#endif
