/*
 * crash_backoff.h
 *	  Count a refresh that crashed the server as a failure of its table.
 */
#ifndef DT_SCHEDULER_CRASH_BACKOFF_H
#define DT_SCHEDULER_CRASH_BACKOFF_H

#include "datatype/timestamp.h"

extern void crash_backoff_request_memory(void);
extern void crash_backoff_attach_memory(void);

/* Call before any query starts.  A parallel worker then notes the table that its leader is refreshing. */
extern void crash_backoff_before_query(void);

/*
 * For a worker: note the table to blame for a crash from now on, or none for InvalidOid.  If the
 * note cannot be written, as on a full disk, the refresh goes ahead without it.
 */
extern void crash_backoff_note_table(Oid relid, TimestampTz started);

/*
 * For a scheduler that starts, outside a transaction: record a failure for each table whose worker
 * crashed.
 */
extern void crash_backoff_record(void);

#endif
