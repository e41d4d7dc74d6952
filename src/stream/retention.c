/*
 * retention.c
 *	  Keep a stream that nobody consumes from holding the log for ever.
 *
 * A stream whose changes have waited for longer than its retention is stale, and a stale
 * stream gives up its offsets.  An empty stream has nothing to lose, so it is "renewed":
 * its retention starts anew.  That is done only after each sixteenth of the retention, to
 * keep an idle database from writing much.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "capture/status.h"
#include "catalog/locks.h"
#include "catalog/private_table.h"
#include "stream/backlog.h"
#include "stream/retention.h"
#include "stream/start.h"

#define RENEWALS_PER_RETENTION 16

/* Take the locks that a consumer of the stream holds, unless that would mean waiting. */
static bool
try_lock_stream(Oid relid)
{
	return ConditionalLockRelationOid(relid, AccessShareLock) && lock_take(relid, LOCK_TO_REFRESH, LOCK_NO_WAIT);
}

/* When the stream is next to be renewed, if it is empty then. */
static TimestampTz
renewal_time(const StreamProgress *progress)
{
	return progress->renewed_at + progress->retention / RENEWALS_PER_RETENTION;
}

static bool
is_stale_or_empty(const StreamProgress *progress, StreamBacklog backlog)
{
	return backlog.stale_reason != NULL || (backlog.rows == ROW_NONE && !progress->initial);
}

/*
 * If the stream is stale, store the reason and release its offsets.  If it is empty, renew
 * it.  "seen" is its progress as read without a lock.  Returns when to look at the stream
 * again.
 */
static TimestampTz
renew_or_expire(Oid relid, const StreamProgress *seen)
{
	StreamProgress *progress;
	StreamBacklog backlog = backlog_measure(relid, seen, 1);

	/*
	 * Look without the lock first, so as not to hold up the consumers of a stream whose
	 * changes are just waiting.
	 */
	if (!is_stale_or_empty(seen, backlog))
		return backlog.rows == ROW_UNFINISHED ? GetCurrentTimestamp() : seen->renewed_at + seen->retention;
	progress = try_lock_stream(relid) ? progress_read(relid) : NULL;
	if (progress == NULL)
		return GetCurrentTimestamp();

	backlog = backlog_measure(relid, progress, 1);
	if (backlog.stale_reason != NULL)
	{
		ereport(LOG, (errmsg("stream \"%s\" is stale: %s", get_rel_name(relid), backlog.stale_reason)));
		progress_mark_stale(relid, backlog.stale_reason);
		progress_release_offsets(relid);
	}
	else if (is_stale_or_empty(progress, backlog))
	{
		progress->renewed_at = GetCurrentTimestamp();
		progress_write(progress);
	}
	return renewal_time(progress);
}

/*
 * Is capture known to have passed the end of a transaction?  This never waits.  If the
 * answer is no, it notes which transactions have ended by now and sends capture to the end
 * of the WAL, so that a later call can say yes.
 */
static bool
is_captured(uint64 xid)
{
	static uint64 captured_below; /* capture has passed all transactions below this */
	static uint64 ended_below;	  /* all transactions below this had ended by the position "ended_by" */
	static XLogRecPtr ended_by;

	if (capture_status().position >= ended_by)
		captured_below = ended_below;
	if (xid >= captured_below && captured_below == ended_below)
	{
		const Cut *now = stream_cut_now();

		ended_below = now->xmin;
		ended_by = now->own_lsn;
		capture_request(ended_by);
	}
	return xid < captured_below;
}

/*
 * Delete a stream's offsets of detached partitions that have no change left to show.
 * Nobody has a reason to consume the stream for their sake, so they would stay tracked.
 * Returns true if one had to be left for now, because capture has not reached its detach
 * or the stream is locked.
 */
static bool
release_detached_partitions(Oid relid)
{
	bool pending = false;
	ListCell *cell;

	foreach(cell, offset_read_all(relid))
	{
		const LogOffset *offset = lfirst(cell);

		if (offset->detached == NULL || changelog_backlog(offset, 1).changes > 0)
			continue;
		if (!is_captured(offset->detached->xid) || !try_lock_stream(relid))
			pending = true;
		else if (changelog_backlog(offset, 1).changes == 0)
			offset_delete_one(relid, offset);
	}
	return pending;
}

void
retention_renew_all(void)
{
	ListCell *cell;

	foreach(cell, private_table_keys(PRIVATE_STREAMS))
	{
		StreamProgress *progress;

		LockRelationOid(lfirst_oid(cell), AccessShareLock);
		lock_take(lfirst_oid(cell), LOCK_TO_REFRESH, 0);
		progress = progress_read(lfirst_oid(cell));
		if (progress == NULL)
			continue;
		progress->renewed_at = GetCurrentTimestamp();
		progress_write(progress);
	}
}

void
retention_forget_dropped(void)
{
	ListCell *cell;

	foreach(cell, list_concat(private_table_keys(PRIVATE_STREAMS), private_table_keys(PRIVATE_STREAM_GAPS)))
		if (get_rel_name(lfirst_oid(cell)) == NULL && try_lock_stream(lfirst_oid(cell)) &&
			get_rel_name(lfirst_oid(cell)) == NULL)
			progress_forget(lfirst_oid(cell));
}

TimestampTz
retention_enforce(void)
{
	TimestampTz due = DT_NOEND;
	List *stale;
	ListCell *cell;

	retention_forget_dropped();
	stale = private_table_keys(PRIVATE_STREAM_GAPS);
	foreach(cell, progress_read_all())
	{
		const StreamProgress *progress = lfirst(cell);
		bool is_stale = list_member_oid(stale, progress->relid);
		TimestampTz next = renewal_time(progress);

		if (is_stale && offset_read_all(progress->relid) == NIL)
			continue;
		if (is_stale || next <= GetCurrentTimestamp())
			next = renew_or_expire(progress->relid, progress);
		if (release_detached_partitions(progress->relid))
			next = GetCurrentTimestamp();
		due = Min(due, next);
	}
	return due;
}
