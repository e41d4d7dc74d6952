/*
 * save.c
 *	  Turn a stream's range into saved changes.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "catalog/locks.h"
#include "stream/rows.h"
#include "stream/save.h"

static void
save_rows(const StreamSource *source, SavedPart part, RowSet *rows)
{
	SavedWriter *writer = saved_begin(source->stream->relid, part, source->desc);

	saved_add_rows(writer, rows);
	saved_end(writer);
	rowset_free(rows);
}

/* Replace the saved changes by the finished rows of the whole range. */
static void
save_finished_rows(const StreamSource *source, const StreamRange *range)
{
	Oid relid = source->stream->relid;
	RowIdState *row_ids = row_ids_create(source->desc, source->stream->key);
	RowSet *changes = rows_of_changes(source, range, row_ids);

	saved_delete_changes(relid);
	save_rows(source, SAVED_FINISHED, changes);
	row_ids_save(row_ids, relid);
	row_ids_end(row_ids);
}

/*
 * Make this transaction the stream's creator, so that it reads the stream under its latest
 * snapshot from now on, and no transaction reads it under an older one.
 */
static void
record_save(const StreamRange *range)
{
	StreamProgress progress = *range->progress;

	progress.creator = progress.consumer = U64FromFullTransactionId(GetTopFullTransactionId());
	progress.creator_command = range->command;
	progress.fingerprint = range->fingerprint;
	progress_write(&progress);
	saved_renew_stamp(progress.relid);
}

void
stream_save_until(const StreamSource *source, Snapshot snapshot, RangeEnd end)
{
	StreamRange *range = range_open_until(source, snapshot, end);

	Assert(lock_is_held(source->stream->relid, LOCK_TO_REFRESH));

	if (range->outdated)
		elog(ERROR, "stream %u was consumed after the snapshot of its save", source->stream->relid);
	if (range->progress->initial && !range->saved.has_initial)
		save_rows(source, SAVED_INITIAL, rows_at_start(source, range));
	if (range->changes > 0)
		save_finished_rows(source, range);
	range_advance(range);
	record_save(range);
	range_close(range);
}

void
stream_save(const Stream *stream)
{
	const StreamSource *source;
	Snapshot snapshot;

	LockRelationOid(stream->relid, AccessShareLock);
	lock_take(stream->relid, LOCK_TO_REFRESH, 0);
	source = stream_source_open(stream);
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	stream_save_until(source, snapshot, RANGE_CAPTURED);
	UnregisterSnapshot(snapshot);
}
