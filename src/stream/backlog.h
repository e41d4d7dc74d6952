/*
 * backlog.h
 *	  What waits in a stream, and whether it is stale, without reading it.
 */
#ifndef DT_STREAM_BACKLOG_H
#define DT_STREAM_BACKLOG_H

#include "changelog/log.h"
#include "stream/progress.h"
#include "stream/stale.h"

typedef struct Backlog
{
	int64 changes; /* as logged: before they cancel out */
	bool truncated;
	const char *stale_reason; /* or NULL */
} Backlog;

/*
 * Of what the log holds so far, stopping at "enough" changes.  "progress" may
 * be NULL.  Takes no lock on the stream or its sources.
 */
extern Backlog backlog_measure(Oid relid, const Progress *progress, int64 enough);

/* A standby cannot tell which of the commits that it shows have yet to reach the log. */
extern void backlog_require_primary(void);

/* Wait until the log has every commit that is visible.  False if capture began anew. */
extern bool backlog_await_capture(const Progress *progress);

#endif
