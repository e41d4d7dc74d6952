/*
 * crash_backoff.h
 *	  Keep what crashed the server from doing so again at every restart.
 */
#ifndef DT_SCHEDULER_CRASH_BACKOFF_H
#define DT_SCHEDULER_CRASH_BACKOFF_H

#include "datatype/timestamp.h"

extern void crashes_request_memory(void);
extern void crashes_attach_memory(void);
extern void crashes_install(void);

/* For a worker: it is refreshing this table; or, with InvalidOid, none. */
extern void crashes_note_table(Oid relid, TimestampTz started);

/* For a scheduler that starts: count a failure for each table whose worker died. */
extern void crashes_record(void);

/* For each pass of the scheduler.  False while capture is held back. */
extern bool crashes_allow_capture(void);

#endif
