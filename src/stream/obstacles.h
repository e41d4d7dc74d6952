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
 * Call when TimescaleDB has added a chunk to a hypertable.  No hook saw the chunk being
 * attached, so the hypertable's streams lack its rows.  They are marked as stale now,
 * because nothing would show the loss once the chunk is dropped.
 */
extern void obstacles_note_new_chunk(Oid chunk, Oid hypertable);

#endif
