/*
 * retention.c
 *	  Keep a stream that nobody consumes from holding the log for ever.
 *
 * A stale stream gives up its offsets.  An empty one has nothing to lose, so
 * its time starts anew, in steps that keep an idle database from writing much.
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

static bool
try_to_lock(Oid relid)
{
	return ConditionalLockRelationOid(relid, AccessShareLock) && lock_take(relid, LOCK_TO_REFRESH, LOCK_NO_WAIT);
}

static TimestampTz
renewal_time(const Progress *progress)
{
	return progress->renewed_at + progress->retention / RENEWALS_PER_RETENTION;
}

static bool
needs_attention(const Progress *progress, Backlog backlog)
{
	return backlog.stale_reason != NULL || (backlog.changes == 0 && !progress->initial);
}

/* Returns when to look again. */
static TimestampTz
review(Oid relid, const Progress *seen)
{
	Progress *progress;
	Backlog backlog;

	/* A consumer's lock would only be in the way of a stream that is just waiting. */
	if (!needs_attention(seen, backlog_measure(relid, seen, 1)))
		return seen->renewed_at + seen->retention;
	progress = try_to_lock(relid) ? progress_read(relid) : NULL;
	if (progress == NULL)
		return GetCurrentTimestamp();

	backlog = backlog_measure(relid, progress, 1);
	if (backlog.stale_reason != NULL)
	{
		ereport(LOG, (errmsg("stream \"%s\" is stale: %s", get_rel_name(relid), backlog.stale_reason)));
		progress_add_gap(relid, backlog.stale_reason);
		progress_release(relid);
	}
	else if (needs_attention(progress, backlog))
	{
		progress->renewed_at = GetCurrentTimestamp();
		progress_write(progress);
	}
	return renewal_time(progress);
}

/* Has capture passed this transaction's end?  Asked again a moment after that, it comes to say so. */
static bool
is_captured(uint64 xid)
{
	static uint64 captured_below;
	static uint64 ended_below;
	static XLogRecPtr ended_by;

	if (capture_status().position >= ended_by)
		captured_below = ended_below;
	if (xid >= captured_below && captured_below == ended_below)
	{
		const Cut *now = stream_ddl_cut_now();

		ended_below = now->xmin;
		ended_by = now->own_lsn;
		capture_request(ended_by);
	}
	return xid < captured_below;
}

/*
 * A former member with no change left to show gives no reason to consume the
 * stream, and would stay tracked.  Returns whether one may soon be let go.
 */
static bool
release_former_members(Oid relid)
{
	bool pending = false;
	ListCell *cell;

	foreach(cell, offset_read_all(relid))
	{
		const LogOffset *offset = lfirst(cell);

		if (offset->departure == NULL || changelog_backlog(offset, 1).changes > 0)
			continue;
		if (!is_captured(offset->departure->xid) || !try_to_lock(relid))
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
		Progress *progress;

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

	foreach(cell, private_table_keys(PRIVATE_STREAMS))
		if (get_rel_name(lfirst_oid(cell)) == NULL && try_to_lock(lfirst_oid(cell)) &&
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
		const Progress *progress = lfirst(cell);
		bool is_stale = list_member_oid(stale, progress->relid);
		TimestampTz next = renewal_time(progress);

		if (is_stale && offset_read_all(progress->relid) == NIL)
			continue;
		if (is_stale || next <= GetCurrentTimestamp())
			next = review(progress->relid, progress);
		if (release_former_members(progress->relid))
			next = GetCurrentTimestamp();
		due = Min(due, next);
	}
	return due;
}
