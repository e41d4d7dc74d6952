/*
 * start.h
 *	  Give a stream its first offset into a log.
 */
#ifndef DT_STREAM_START_H
#define DT_STREAM_START_H

#include "changelog/offset.h"
#include "stream/progress.h"

/* Start tracking members, and keep their logs.  Then take the cut for stream_ddl_start_at(). */
extern void stream_ddl_track(List *members);
extern Cut *stream_ddl_cut_now(void);
extern void stream_ddl_start_at(const Progress *progress, Oid member, Cut *cut);

#endif
