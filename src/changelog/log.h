/*
 * log.h
 *	  The change log: append to it, read a range of it, trim it.
 *
 * Capture numbers the batches of base tables, in one rising series.  A dynamic
 * table numbers its own, without gaps, as its refreshes append them.
 */
#ifndef DT_CHANGELOG_LOG_H
#define DT_CHANGELOG_LOG_H

#include "datatype/timestamp.h"

#include "changelog/batch.h"
#include "changelog/offset.h"

/* What lies between two offsets. */
typedef struct LogSummary
{
	int64 changes;
	List *truncators; /* the IDs of the transactions that truncated it, as OIDs */
	bool lost;
	bool unreadable;   /* lost, because a batch is in an unknown format */
	bool more_follows; /* the log has changes that the later one does not cover */
} LogSummary;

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
	Oid moved_from; /* for an insert, the partition out of which an update moved the row, if known */
} LogChange;

typedef struct LogUsage
{
	int64 batches;
	int64 changes;
	int64 bytes;
} LogUsage;

/* What lies past an offset, up to a batch. */
typedef struct LogSize
{
	int64 next_batch;
	int64 changes;
	int64 bytes;
	TimestampTz oldest; /* when the first was logged; 0 if there is none */
} LogSize;

typedef struct LogReader LogReader;

extern void changelog_append(Oid source, int64 batch, Datum runs, Datum changes);

/*
 * "from" is NULL for a reader that starts at "to".  For a base table this also
 * finds to->batch, and capture must have passed to->cut unless "from" is NULL.
 */
extern LogSummary changelog_summarize(const LogOffset *from, LogOffset *to);

/* What the log holds so far past an offset, stopping at "enough" changes. */
extern LogSummary changelog_backlog(const LogOffset *from, int64 enough);

/* Add up to "limit" further batches to a weight.  Returns false if it stopped at the limit. */
extern bool changelog_measure(const LogOffset *from, LogSize *weight, int limit);

/*
 * Move an offset's batch past up to "limit" batches that no snapshot after
 * "now" can miss.  Returns false if it stopped at the limit.
 */
extern bool changelog_skip(LogOffset *offset, const Cut *now, int limit);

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
