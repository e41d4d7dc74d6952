/*
 * backlog.c
 *	  What waits in a stream, and whether it is stale, without reading it.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/slot.h"
#include "capture/status.h"
#include "catalog/lag.h"
#include "source/partitions.h"
#include "refresh/status.h"
#include "stream/backlog.h"
#include "stream/obstacles.h"

const char *
stale_by_record(Oid relid, const Progress *progress)
{
	const char *gap;

	if (progress == NULL)
		return "it was restored from a dump, which does not hold its changes";
	gap = progress_find_gap(relid);
	return gap != NULL ? gap : stale_by_obstacle(progress);
}

const char *
stale_by_retention(const Progress *progress, bool has_changes)
{
	if (!(has_changes || progress->initial) || GetCurrentTimestamp() - progress->renewed_at <= progress->retention)
		return NULL;
	return psprintf("it was not consumed within its retention of %s",
					DatumGetCString(DirectFunctionCall1(interval_out, duration_datum(progress->retention))));
}

const char *
stale_by_loss(Oid source)
{
	const char *name = get_rel_name(source);

	return name == NULL ? "a table that it reads was dropped" : psprintf("changes of \"%s\" are missing from the log", name);
}

/* The offset is looked at last, since it goes in the same commit as a departure that was seen. */
bool
backlog_left_unseen(const Progress *progress, Oid member)
{
	return (get_rel_name(member) == NULL || !progress_has_member(progress, member, partitions_ancestors(member))) &&
		   offset_read(progress->relid, member) != NULL;
}

/* It may just have left instead, or be half detached in a way that the active snapshot does not see. */
const char *
stale_by_arrival(const Progress *progress, List *without_offset)
{
	List *members;
	ListCell *cell;

	if (without_offset == NIL)
		return NULL;
	PushActiveSnapshot(GetLatestSnapshot());
	members = progress_members(progress, NoLock);
	PopActiveSnapshot();
	foreach(cell, without_offset)
		if (list_member_oid(members, lfirst_oid(cell)) && offset_read(progress->relid, lfirst_oid(cell)) == NULL)
			return stale_by_loss(lfirst_oid(cell));
	return NULL;
}

const char *
stale_by_membership(const Progress *progress)
{
	List *members = progress_members(progress, NoLock);
	ListCell *cell;

	foreach(cell, offset_read_all(progress->relid))
	{
		const LogOffset *offset = lfirst(cell);

		if (offset->departure != NULL || offset->source == progress->relid)
			continue;
		if (!list_member_oid(members, offset->source) && backlog_left_unseen(progress, offset->source))
			return stale_by_loss(offset->source);
		members = list_delete_oid(members, offset->source);
	}
	return stale_by_arrival(progress, members);
}

/* One snapshot serves throughout, since a truncation can be decoded before its rows for the stream are visible. */
const char *
stale_by_truncation(const Progress *progress)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	List *offsets = progress_needs_deletes(progress) ? offset_read_under(progress->relid, snapshot) : NIL;
	const char *reason = NULL;
	List *seen = NIL;
	ListCell *cell;
	ListCell *xid;

	foreach(cell, offsets)
	{
		LogOffset *offset = lfirst(cell);

		offset->log_snapshot = snapshot;
		if (offset->source == progress->relid)
			seen = changelog_backlog(offset, PG_INT64_MAX).truncators;
	}
	foreach(cell, offsets)
		foreach(xid, list_difference_oid(changelog_backlog(lfirst(cell), PG_INT64_MAX).truncators, seen))
			if (!XidInMVCCSnapshot(lfirst_oid(xid), snapshot))
				reason = stale_by_loss(((LogOffset *) lfirst(cell))->source);
	UnregisterSnapshot(snapshot);
	return reason;
}

void
backlog_require_primary(void)
{
	if (RecoveryInProgress())
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("cannot read a stream during recovery"),
				 errhint("Read it on the primary server.")));
}

bool
backlog_await_capture(const Progress *progress)
{
	backlog_require_primary();
	return progress->epoch == 0 ||
		   (capture_await_epoch() == progress->epoch && capture_await(capture_wal_end(), progress->epoch));
}

/* Just after a copy or a promotion, capture has yet to start and find that out. */
static bool
capture_began_anew(const Progress *progress)
{
	CaptureStatus status = capture_status();

	if (progress->epoch == 0)
		return false;
	if (status.phase != CAPTURE_DOWN)
		return status.epoch != progress->epoch;
	return !RecoveryInProgress() && slot_has_lost_epoch(progress->epoch);
}

Backlog
backlog_measure(Oid relid, const Progress *progress, int64 enough)
{
	Backlog backlog = {.stale_reason = stale_by_record(relid, progress)};
	ListCell *cell;

	if (progress == NULL || backlog.stale_reason != NULL)
		return backlog;
	foreach(cell, offset_read_all(relid))
	{
		const LogOffset *offset = lfirst(cell);
		LogSummary survey = changelog_backlog(offset, enough - backlog.changes);

		backlog.changes += survey.changes;
		backlog.truncated |= survey.truncators != NIL;
		if (survey.lost ||
			(offset->departure == NULL && get_rel_name(offset->source) == NULL && backlog_left_unseen(progress, offset->source)) ||
			(offset->cut == NULL && status_read(offset->source, NULL).epoch != offset->epoch))
			backlog.stale_reason = stale_by_loss(offset->source);
	}
	if (capture_began_anew(progress))
		backlog.stale_reason = slot_state_is_foreign() ? STALE_BY_COPY : STALE_BY_RESTART;
	if (backlog.stale_reason == NULL)
		backlog.stale_reason = stale_by_retention(progress, backlog.changes > 0);
	return backlog;
}
