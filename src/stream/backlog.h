/*
 * backlog.h
 *	  Measure the changes that wait in a stream, without computing its rows.
 */
#ifndef DT_STREAM_BACKLOG_H
#define DT_STREAM_BACKLOG_H

#include "changelog/log.h"
#include "stream/progress.h"
#include "stream/stale.h"

/* What the log holds past a stream's offsets. */
typedef struct StreamBacklog
{
	int64 changes;			  /* as they were logged, before opposite changes cancel */
	bool truncated;			  /* one of the stream's logs has a TRUNCATE */
	const char *stale_reason; /* NULL if the stream was not found to be stale */
} StreamBacklog;

/*
 * Measure what capture has logged so far, and stop counting at about "enough" changes.
 * "progress" is the result of progress_read(), and may be NULL.  This neither waits for
 * capture nor locks the stream or its source.  It makes only the cheap checks for
 * staleness, and leaves out stale_by_missed_partition_ddl(), stale_by_truncation() and the
 * comparison of the source's fingerprint.
 */
extern StreamBacklog backlog_measure(Oid relid, const StreamProgress *progress, int64 enough);

/*
 * Raise an error during recovery: a standby cannot tell which of the commits that it shows
 * have yet to reach the log.
 */
extern void backlog_require_primary(void);

/*
 * Wait until the log has every commit that is visible now.  Returns false if capture has
 * begun another epoch than the stream's, which makes the stream stale.  A stream that
 * reads only dynamic tables needs no capture, and does not wait.
 */
extern bool backlog_await_capture(const StreamProgress *progress);

#endif
