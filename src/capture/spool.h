/*
 * spool.h
 *	  Hold decoded changes until they can be written to the log.
 */
#ifndef DT_CAPTURE_SPOOL_H
#define DT_CAPTURE_SPOOL_H

#include "utils/relcache.h"

#include "changelog/batch.h"

typedef struct Spool Spool;

/* For one transaction.  "tracked" is a sorted list of OIDs. */
extern Spool *spool_create(List *tracked);

extern bool spool_wants(const Spool *spool, Oid relid);
extern void spool_add(Spool *spool, Relation relation, ChangeKind kind, uint64 xid, XLogRecPtr lsn,
					  HeapTuple old_row, HeapTuple new_row);

/* Append it all to the log and free it.  Returns the OIDs of the tables. */
extern List *spool_write(Spool *spool, int64 *next_batch);

#endif
