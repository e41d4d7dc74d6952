/*
 * crash_backoff.h
 *	  Keep what crashed the server from doing so again at every restart.
 */
#ifndef DT_SCHEDULER_CRASH_BACKOFF_H
#define DT_SCHEDULER_CRASH_BACKOFF_H

#include "datatype/timestamp.h"

extern void crash_backoff_request_memory(void);
extern void crash_backoff_attach_memory(void);

/* Call before any query starts.  A parallel worker then notes the table that its leader is refreshing. */
extern void crash_backoff_before_query(void);

/* For a worker: it is refreshing this table; or, with InvalidOid, none. */
extern void crash_backoff_note_table(Oid relid, TimestampTz started);

/* For a scheduler that starts: count a failure for each table whose worker died. */
extern void crash_backoff_record(void);

#endif
