/*
 * log.h
 *	  The change log: append to it, read a range of it, trim it.
 *
 * Capture numbers the batches of base tables, in one rising series.  A dynamic
 * table numbers its own, without gaps, as its refreshes append them.
 */
#ifndef DT_CHANGELOG_LOG_H
#define DT_CHANGELOG_LOG_H

#include "changelog/batch.h"
#include "changelog/offset.h"

/* What lies between two offsets. */
typedef struct LogSurvey
{
	int64 changes;
	bool truncated;
	bool lost;
	bool more_follows; /* the log has changes that the later one does not cover */
} LogSurvey;

/* A change of rows, with the columns that the reader asked for. */
typedef struct LogChange
{
	ChangeKind kind;
	uint64 xid;
	XLogRecPtr lsn;
	Datum *old_values; /* unless it is an insert */
	bool *old_nulls;
	Datum *new_values; /* unless it is a delete */
	bool *new_nulls;
} LogChange;

typedef struct LogUsage
{
	int64 batches;
	int64 changes;
	int64 bytes;
} LogUsage;

typedef struct LogReader LogReader;

extern void changelog_append(Oid source, int64 batch, Datum runs, Datum changes);

/*
 * "from" is NULL for a reader that starts at "to".  For a base table this also
 * finds to->batch, and capture must have passed to->cut unless "from" is NULL.
 */
extern LogSurvey changelog_survey(const LogOffset *from, LogOffset *to);

/* What the log holds so far past an offset, stopping at "enough" changes. */
extern LogSurvey changelog_backlog(const LogOffset *from, int64 enough);

/*
 * Read a surveyed range in order, skipping updates that change none of the
 * columns.  "types" are theirs in the source.  A change is valid until the next.
 */
extern LogReader *changelog_open(const LogOffset *from, const LogOffset *to, int ncolumns,
								 const AttrNumber *columns, const Oid *types);
extern const LogChange *changelog_next(LogReader *reader);
extern void changelog_close(LogReader *reader);

/*
 * Delete up to "limit" batches numbered below "before", under LOCK_TO_TRIM.
 * Returns false if it stopped at the limit.
 */
extern bool changelog_trim(Oid source, int64 before, int limit);
extern bool changelog_has_batch_before(Oid source, int64 before);

extern LogUsage changelog_usage(Oid source);

#endif
