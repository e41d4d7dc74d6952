/*
 * spool.h
 *	  Hold decoded changes until they can be written to the log.
 */
#ifndef DT_CAPTURE_SPOOL_H
#define DT_CAPTURE_SPOOL_H

#include "utils/relcache.h"

#include "changelog/batch.h"

typedef struct Spool Spool;

/*
 * Create a spool for one round, in the current memory context and under the current
 * resource owner.  "tracked" is a sorted list of OIDs, which must last as long as the
 * spool.
 */
extern Spool *spool_create(List *tracked);

/* Is the relation among the tracked ones? */
extern bool spool_wants(const Spool *spool, Oid relid);

/* Name the transaction whose changes are added from now on. */
extern void spool_begin_transaction(Spool *spool, uint64 xid, LogCommit commit);

/* Copy a change into the spool.  The rows are as batch_add() needs them. */
extern void spool_add(Spool *spool, Relation relation, ChangeKind kind, XLogRecPtr lsn, HeapTuple old_row, HeapTuple new_row);

/* Have the transaction's commit added to a log that it wrote for itself: see COMMIT_BATCH(). */
extern void spool_add_commit(Spool *spool, Oid source);

/*
 * Append the spool's batches to the log, numbered from *next_batch, which is advanced.
 * Returns the OIDs of the tables that had changes.  The spool cannot be used afterwards.
 */
extern List *spool_write(Spool *spool, int64 *next_batch);

#endif
