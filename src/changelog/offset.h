/*
 * offset.h
 *	  How far each consumer has read each of its sources.
 */
#ifndef DT_CHANGELOG_OFFSET_H
#define DT_CHANGELOG_OFFSET_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

/*
 * Divides the changes of base tables into those that one snapshot saw and
 * those that it did not.  Transaction IDs have their epochs.  This is stored.
 */
typedef struct Cut
{
	int32 vl_len_;
	uint32 nrunning; /* its top byte is the format's version less one, which so far is 0 */
	uint64 xmin;
	uint64 xmax;

	/* The taker saw those of its own changes that lie before own_lsn. */
	uint64 own_xid; /* 0 until it is stored */
	XLogRecPtr own_lsn;

	uint64 running[FLEXIBLE_ARRAY_MEMBER]; /* in ascending order */
} Cut;

/* Why a dynamic table gave up changes that it had not read.  These numbers are stored. */
typedef enum BacklogDrop
{
	BACKLOG_KEPT = 0,
	BACKLOG_TOO_MANY = 1,
	BACKLOG_TOO_LARGE = 2,
	BACKLOG_TOO_OLD = 3
} BacklogDrop;

/*
 * How a partition or child left the tables above it.  It was locked against
 * writers, so a WAL position does tell the changes before from those after.
 */
typedef struct DetachedPartition
{
	XLogRecPtr lsn;
	uint64 xid;
	List *layouts; /* for each table that it left, a list: that OID, then its own number for each column */
	bytea *rows;   /* what it held, as the changes of a batch; or NULL */
} DetachedPartition;

typedef struct LogOffset
{
	Oid source;
	uint64 epoch; /* of the log that it points into; 0 for none */
	int64 batch;  /* the first that it does not wholly cover */
	Oid filenode; /* the source's at the time, to notice a rewrite */
	Cut *cut;	  /* NULL for a dynamic table, whose batch says it all */

	/* If not NULL, the log ends there for this offset.  A source can have any number of such offsets. */
	const DetachedPartition *departure;

	BacklogDrop dropped;

	/* For the end of a range, and not stored: read the log under this, or if NULL the latest. */
	Snapshot log_snapshot;
} LogOffset;

extern uint64 offset_new_epoch(void);
extern uint64 xid_with_epoch(TransactionId xid);

extern Cut *cut_from_snapshot(Snapshot snapshot, XLogRecPtr own_lsn);
extern bool cut_covers(const Cut *cut, uint64 xid, XLogRecPtr lsn);

/* A consumer's LogOffsets, by source.  Writers hold the consumer's lock. */
extern List *offset_read_all(Oid consumer);
extern List *offset_read_under(Oid consumer, Snapshot snapshot);
extern void offset_write(Oid consumer, const LogOffset *offset);
extern void offset_delete(Oid consumer, Oid source);
extern void offset_delete_one(Oid consumer, const LogOffset *offset);

/* The same without a lock on the source.  While that is being rewritten, the offset stays. */
extern void offset_try_delete(Oid consumer, const LogOffset *offset);

/* The one that has no departure; or NULL. */
extern LogOffset *offset_read(Oid consumer, Oid source);

/* Store a copy of an offset that ends at a departure.  The caller has the source to itself. */
extern void offset_add_detached_partition(Oid consumer, const LogOffset *offset, const DetachedPartition *departure);

/* Also finds the first batch that one of them needs, or else PG_INT64_MAX. */
extern int offset_count_consumers(Oid source, int64 *oldest_batch);

extern List *offset_list_consumers(Oid source);

/* Note a rewrite that kept every row.  The caller has the source to itself. */
extern void offset_follow_rewrite(Oid source, Oid old_filenode, Oid new_filenode);

#endif
