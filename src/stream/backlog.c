/*
 * backlog.c
 *	  Measure the changes that wait in a stream, without computing its rows.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/lsyscache.h"

#include "capture/slot.h"
#include "capture/status.h"
#include "refresh/status.h"
#include "stream/backlog.h"
#include "stream/saved.h"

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
backlog_await_capture(const StreamProgress *progress)
{
	backlog_require_primary();
	return progress->epoch == 0 ||
		   (capture_await_epoch() == progress->epoch && capture_await(capture_wal_end(), progress->epoch));
}

/*
 * Has the epoch of the stream's offsets ended?  Just after the database was copied or a
 * standby promoted, capture has yet to start and publish a new epoch.  So while capture is
 * down, we look at the slot and the stored position ourselves.
 */
static bool
epoch_has_ended(const StreamProgress *progress)
{
	CaptureStatus status = capture_status();

	if (progress->epoch == 0)
		return false;
	if (status.phase != CAPTURE_DOWN)
		return status.epoch != progress->epoch;
	return !RecoveryInProgress() && slot_has_lost_epoch(progress->epoch);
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

StreamBacklog
backlog_measure(Oid relid, const StreamProgress *progress, int64 enough)
{
	StreamBacklog backlog = {.stale_reason = stale_by_record(relid, progress)};
	SavedSize saved;
	ListCell *cell;

	Assert(progress == NULL || progress->relid == relid);

	if (progress == NULL || backlog.stale_reason != NULL)
		return backlog;
	foreach(cell, offset_read_all(relid))
	{
		const LogOffset *offset = lfirst(cell);
		LogSummary summary = changelog_backlog(offset, enough - backlog.changes);

		backlog.changes += summary.changes;
		backlog.truncated |= summary.truncators != NIL;
		if (summary.lost || log_has_ended(progress, offset))
			backlog.stale_reason = stale_by_loss(offset->source);
	}

	/* A save moves changes from the log to the saved ones, so counting in this order misses none. */
	saved = saved_measure(relid, NULL);
	backlog.changes += saved.finished + saved.of_roots;
	if (epoch_has_ended(progress))
		backlog.stale_reason = slot_state_is_foreign() ? STALE_BY_COPY : STALE_BY_RESTART;
	if (backlog.stale_reason == NULL)
		backlog.stale_reason = stale_by_retention(progress, backlog.changes > 0);
	return backlog;
}
