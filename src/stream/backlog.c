/*
 * backlog.c
 *	  What waits in a stream, and whether it is stale, without reading it.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/lsyscache.h"

#include "capture/slot.h"
#include "capture/status.h"
#include "refresh/status.h"
#include "stream/backlog.h"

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
