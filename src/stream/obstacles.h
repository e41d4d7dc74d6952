/*
 * obstacles.h
 *	  What becomes of a stream when another extension takes over its table's rows.
 */
#ifndef DT_STREAM_OBSTACLES_H
#define DT_STREAM_OBSTACLES_H

#include "stream/progress.h"

/*
 * The current transaction has put this obstacle in the way of capturing the
 * table.  Make its streams stale, or raise an error if one has changes pending.
 */
extern void obstacles_end_streams(Oid relid, const char *obstacle);

/*
 * No hook saw the chunk arrive, so the hypertable's streams lack its rows.
 * Record that they are stale, which nothing would show once it is dropped.
 */
extern void obstacles_note_new_chunk(Oid chunk, Oid hypertable);

#endif
