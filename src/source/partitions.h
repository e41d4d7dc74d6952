/*
 * partitions.h
 *	  Partitions and children, which are read as parts of the tables above them.
 */
#ifndef DT_SOURCE_PARTITIONS_H
#define DT_SOURCE_PARTITIONS_H

#include "changelog/offset.h"
#include "executor/tuptable.h"
#include "storage/lockdefs.h"

/* OIDs of the relations that hold a table's rows.  NIL if it is gone. */
extern List *partitions_of(Oid root, bool inherit, LOCKMODE lock);

/* OIDs of a table and all under it, also those whose concurrent detachment is unfinished. */
extern List *partitions_whole_tree(Oid root, LOCKMODE lock);

/* OIDs of all the tables above one, nearest first, even while it is being detached concurrently. */
extern List *partitions_ancestors(Oid relid);

/*
 * Take AccessShareLock on a member that may be half detached.  DETACH PARTITION
 * ... FINALIZE waits for older snapshots with the member locked, and the caller
 * is the victim of that deadlock.
 */
extern void partitions_lock_leaving(Oid member);

/* A member's number for a column of a table above it, or one that it has left.  0 if it has none. */
extern AttrNumber partitions_column(Oid member, const DetachedPartition *departure, Oid root, int column);

/* Visit a member's rows until that returns false, and return whether it never did. */
typedef bool (*RowVisitor)(TupleTableSlot *slot, void *arg);
extern bool partitions_scan(Oid member, Snapshot snapshot, RowVisitor visit, void *arg);
extern bool partitions_is_empty(Oid member, Snapshot snapshot);

/* Of a member that leaves these tables now.  The caller has it to itself. */
extern DetachedPartition *detached_partition_begin(Oid member, List *ancestors);
extern bool detached_partition_is_from(const DetachedPartition *departure, Oid root);

/* Copy the member's rows into it, unless that would keep its locks held for long. */
extern bool detached_partition_keep_rows(DetachedPartition *departure, Oid member);
extern void detached_partition_scan(const DetachedPartition *departure, RowVisitor visit, void *arg);

#endif
