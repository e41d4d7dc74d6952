/*
 * start.h
 *	  Give a stream its first offset into a log.
 *
 * That happens for every log when the stream is created, and for a partition's log when
 * the partition is attached.  Call the three functions in this order.
 */
#ifndef DT_STREAM_START_H
#define DT_STREAM_START_H

#include "changelog/offset.h"
#include "stream/progress.h"

/*
 * Start tracking some partitions, and take LOCK_TO_FOLLOW on each, which keeps its log
 * from being trimmed until the transaction ends.  This may wait for their writers or lock
 * them out: see tracking_start_for_stream().
 */
extern void stream_start_tracking(List *partitions);

/* A cut that covers all that has committed by now, and all that this transaction has written so far. */
extern Cut *stream_cut_now(void);

/*
 * Store an offset at "cut" into a partition's log, or into the DDL log if "partition" is
 * the stream's own OID.  For a dynamic table the cut is ignored, and the offset is the end
 * of its log.
 */
extern void stream_start_offset(const StreamProgress *progress, Oid partition, Cut *cut);

#endif
