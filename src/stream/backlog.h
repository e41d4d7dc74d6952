/*
 * backlog.h
 *	  Measure the changes that wait in a stream, without computing its rows.
 */
#ifndef DT_STREAM_BACKLOG_H
#define DT_STREAM_BACKLOG_H

#include "changelog/log.h"
#include "stream/inserts.h"
#include "stream/progress.h"
#include "stream/stale.h"

/* A stream's saved changes, and what the log holds past its offsets. */
typedef struct StreamBacklog
{
	int64 changes;			  /* as they were saved or logged, before opposite changes cancel */
	RowSearch rows;			  /* whether the stream shows any of them; never ROW_UNFINISHED for a standard stream */
	bool truncated;			  /* one of the stream's logs has a TRUNCATE */
	const char *stale_reason; /* NULL if the stream was not found to be stale */
} StreamBacklog;

/* The room that a stream takes.  Other consumers may hold the same part of the log. */
typedef struct BacklogSize
{
	int64 log_bytes;
	int64 saved_bytes;
} BacklogSize;

/*
 * Measure what capture has logged so far, and stop counting at about "enough" changes.
 * "progress" is the result of progress_read(), and may be NULL.  This neither waits for
 * capture nor locks the stream or its source.  It makes only the cheap checks for
 * staleness, and leaves out stale_by_missed_partition_ddl(), stale_by_truncation() and the
 * comparison of the source's fingerprint.
 */
extern StreamBacklog backlog_measure(Oid relid, const StreamProgress *progress, int64 enough);

/* Like backlog_measure() for one change, but this searches for a row for as long as it takes. */
extern StreamBacklog backlog_search(const StreamProgress *progress);

extern BacklogSize backlog_size(Oid relid);

/* The size of a stream's partitions, with their TOAST tables; or -1 if one of them is locked. */
extern int64 backlog_table_bytes(Oid relid);

/*
 * Raise an error during recovery: a standby cannot tell which of the commits that it shows
 * have yet to reach the log.
 */
extern void backlog_require_primary(void);

#endif
