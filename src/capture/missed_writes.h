/*
 * missed_writes.h
 *	  Writes to tracked tables that a new slot came too late for.
 */
#ifndef DT_CAPTURE_MISSED_WRITES_H
#define DT_CAPTURE_MISSED_WRITES_H

#include "access/xlogdefs.h"

/*
 * Log a lost change for each open transaction and each tracked table that it has locked
 * for writing.  Call this once a new slot's start record is written, with a position
 * before that record.  The batches are numbered from *next_batch, which is advanced.
 */
extern void missed_writes_log(XLogRecPtr position, int64 *next_batch);

#endif
