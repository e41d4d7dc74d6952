/*
 * readers.h
 *	  When each dynamic table was last read, so that health() can report one that nobody reads.
 */
#ifndef DT_MONITOR_READERS_H
#define DT_MONITOR_READERS_H

#include "datatype/timestamp.h"

extern void readers_request_memory(void);
extern void readers_attach_memory(void);

/* Note that the current statement reads this materialized view. */
extern void readers_note(Oid relid);

/*
 * When the table was last read; 0 if not since the server started.  The result can be later than
 * the truth, but not much earlier.
 */
extern TimestampTz readers_last_time(Oid relid);

#endif
