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

/* Wait until a new snapshot will see every such write of another transaction to a table. */
extern void missed_writes_await(Oid relid);

#endif
