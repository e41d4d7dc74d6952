/*
 * range.h
 *	  The changes that a stream shows to one snapshot.
 */
#ifndef DT_STREAM_RANGE_H
#define DT_STREAM_RANGE_H

#include "changelog/log.h"
#include "stream/progress.h"
#include "stream/source.h"

/* Of one log: a member's, or the stream's side log. */
typedef struct Span
{
	LogOffset *from;
	LogOffset to;
	LogSummary survey;
} Span;

typedef struct StreamRange
{
	Progress *progress;
	uint64 fingerprint; /* the source's, which may know more enum labels than the stream's */
	List *offsets;		/* as they stood */
	List *spans;
	int64 changes;
	bool outdated; /* the stream was consumed or created after the snapshot */

	Snapshot snapshot;
	CommandId command;	   /* the transaction's first whose writes the stream does not show */
	Snapshot log_snapshot; /* keeps the log readable, whoever trims it */
} StreamRange;

typedef void (*ChangeVisitor)(const LogChange *change, void *arg);

/* Raises an error if the stream is stale.  Both snapshots come registered. */
extern StreamRange *range_open(const Source *source, Snapshot snapshot);

/* Only a row that came from another member of the same root has a moved_from. */
extern void range_read(const StreamRange *range, const Root *root, ChangeVisitor visit, void *arg);

/* Make active a snapshot that shows the tables as they stand at the range's end. */
extern void range_push_snapshot(const StreamRange *range);

/* After reading under it: raises an error if DDL has hidden that state. */
extern void range_check_tables(const StreamRange *range);

/* Move the stream to the range's end.  The caller holds its lock. */
extern void range_consume(const StreamRange *range, const Stream *stream);

#endif
