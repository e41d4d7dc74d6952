/*
 * missed_writes.h
 *	  Writes to tracked tables that a new slot came too late for.
 */
#ifndef DT_CAPTURE_MISSED_WRITES_H
#define DT_CAPTURE_MISSED_WRITES_H

#include "access/xlogdefs.h"

/*
 * Log as lost, at a position before the slot's start, what open transactions
 * have written to tracked tables.  Call it once the start record is written.
 */
extern void missed_writes_log(XLogRecPtr position, int64 *next_batch);

#endif
