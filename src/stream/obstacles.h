/*
 * obstacles.h
 *	  What becomes of a stream when Citus or TimescaleDB takes over its table's rows.
 */
#ifndef DT_STREAM_OBSTACLES_H
#define DT_STREAM_OBSTACLES_H

#include "stream/progress.h"

/*
 * Call when the current transaction has given a tracked table an obstacle to tracking
 * (source/obstacle.h).  Marks the table's streams as stale, or raises an error if one has
 * pending changes.  This waits for capture.
 */
extern void obstacles_end_streams(Oid relid, const char *obstacle);

/*
 * Call before committing a transaction in which TimescaleDB has merged, split, attached or detached
 * chunks.  Raises an error if a stream on a hypertable no longer has offsets for just its chunks.
 */
extern void obstacles_refuse_rearranged_chunks(void);

#endif
