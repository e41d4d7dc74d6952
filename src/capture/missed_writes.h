/*
 * missed_writes.h
 *	  Writes to tracked tables that a new slot came too late for.
 */
#ifndef DT_CAPTURE_MISSED_WRITES_H
#define DT_CAPTURE_MISSED_WRITES_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"

/*
 * Log a lost change for each open transaction and each tracked table that it has locked
 * for writing.  Call this once a new slot's start record is written, with a position
 * before that record.  The batches are numbered from *next_batch, which is advanced.
 */
extern void missed_writes_log(XLogRecPtr position, int64 *next_batch);

/*
 * For a session that has locked these tables but not written them, and waits for the slot
 * before it does.  Between the two calls it does not count as their writer.
 */
extern void missed_writes_begin_waiting(List *relids);
extern void missed_writes_end_waiting(List *relids);

#endif
