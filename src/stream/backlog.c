/*
 * backlog.c
 *	  Measure the changes that wait in a stream, without computing its rows.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "storage/lmgr.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "refresh/status.h"
#include "stream/backlog.h"
#include "stream/saved.h"

/* How many batches one call of backlog_measure() searches for an insert. */
#define BATCHES_PER_SEARCH 32

void
backlog_require_primary(void)
{
	if (RecoveryInProgress())
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("cannot read a stream during recovery"),
				 errhint("Read it on the primary server.")));
}

/* Has the log that an offset points into ended, in a way that left no lost change in it? */
static bool
log_has_ended(const StreamProgress *progress, const LogOffset *offset)
{
	if (offset->detached == NULL && get_rel_name(offset->source) == NULL && stale_detach_was_missed(progress, offset->source))
		return true;

	/* An offset without a cut points into the log of a dynamic table, which has its own epoch. */
	return offset->cut == NULL && status_read(offset->source, NULL).epoch != offset->epoch;
}

/* Add the saved changes to a backlog of logged ones, and find out whether any of them shows. */
static void
add_saved(StreamBacklog *backlog, const StreamProgress *progress, List *offsets, Snapshot snapshot, int64 enough, int limit)
{
	if (saved_has_changes(progress->relid, snapshot))
	{
		SavedSize saved = enough > 1 ? saved_measure(progress->relid, snapshot) : (SavedSize){.finished = 1};

		backlog->changes += saved.finished + saved.of_roots;
		backlog->rows = ROW_POSSIBLE;
	}
	else if (backlog->changes > 0)
		backlog->rows = progress->inserts_only ? inserts_search(progress, offsets, limit) : ROW_POSSIBLE;
}

/* A save moves changes from the log to the saved ones, so one snapshot serves for both. */
static StreamBacklog
measure(Oid relid, const StreamProgress *progress, int64 enough, int limit)
{
	StreamBacklog backlog = {.stale_reason = stale_by_record(relid, progress)};
	Snapshot snapshot;
	List *offsets;
	ListCell *cell;

	Assert(progress == NULL || progress->relid == relid);

	/* A table that another extension is just taking over may have changes that must not be lost. */
	if (progress == NULL || (backlog.stale_reason != NULL && progress_stale_reason(relid) != NULL))
		return backlog;
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	offsets = offset_read_under(relid, snapshot);
	foreach(cell, offsets)
	{
		LogOffset *offset = lfirst(cell);
		LogSummary summary;

		offset->log_snapshot = snapshot;
		summary = changelog_backlog(offset, enough - backlog.changes);
		backlog.changes += summary.changes;
		backlog.truncated |= summary.truncators != NIL;
		if (summary.lost || log_has_ended(progress, offset))
			backlog.stale_reason = stale_by_loss(offset->source);
	}
	add_saved(&backlog, progress, offsets, snapshot, enough, limit);
	UnregisterSnapshot(snapshot);
	if (backlog.stale_reason == NULL)
		backlog.stale_reason = stale_by_retention(progress, backlog.rows == ROW_POSSIBLE);
	return backlog;
}

StreamBacklog
backlog_measure(Oid relid, const StreamProgress *progress, int64 enough)
{
	return measure(relid, progress, enough, BATCHES_PER_SEARCH);
}

StreamBacklog
backlog_search(const StreamProgress *progress)
{
	return measure(progress->relid, progress, 1, PG_INT32_MAX);
}

BacklogSize
backlog_size(Oid relid)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "size of a backlog", ALLOCSET_DEFAULT_SIZES);
	BacklogSize size = {.saved_bytes = saved_measure(relid, NULL).bytes};
	ListCell *cell;

	foreach(cell, offset_read_all(relid))
	{
		MemoryContext caller = MemoryContextSwitchTo(context);
		LogSize log = {0};

		while (!changelog_measure(lfirst(cell), &log, BATCHES_PER_SEARCH))
			MemoryContextReset(context);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(context);

		/* The batches from the offset on may hold only changes that it covers. */
		size.log_bytes += log.changes > 0 ? log.bytes : 0;
	}
	MemoryContextDelete(context);
	return size;
}

int64
backlog_table_bytes(Oid relid)
{
	int64 bytes = 0;
	ListCell *cell;

	foreach(cell, offset_read_all(relid))
	{
		const LogOffset *offset = lfirst(cell);

		if (offset->source == relid || offset->detached != NULL)
			continue;
		if (!ConditionalLockRelationOid(offset->source, AccessShareLock))
			return -1;
		if (get_rel_name(offset->source) != NULL)
			bytes += DatumGetInt64(DirectFunctionCall1(pg_table_size, ObjectIdGetDatum(offset->source)));
		UnlockRelationOid(offset->source, AccessShareLock);
	}
	return bytes;
}
