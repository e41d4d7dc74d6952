/*
 * start.c
 *	  Give a stream its first offset into a log.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "capture/status.h"
#include "catalog/locks.h"
#include "refresh/status.h"
#include "source/tracking_start.h"
#include "stream/ddl_log.h"
#include "stream/start.h"

void
stream_ddl_track(List *members)
{
	ListCell *cell;

	foreach(cell, members)
	{
		/* A refresh under way has already decided whether to log its changes. */
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_MATVIEW)
			lock_take(lfirst_oid(cell), LOCK_TO_REFRESH, 0);
		lock_take(lfirst_oid(cell), LOCK_TO_FOLLOW, 0);
	}
	tracking_start_for_stream(members);
}

Cut *
stream_ddl_cut_now(void)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	Cut *cut = cut_from_snapshot(snapshot, capture_wal_end());

	UnregisterSnapshot(snapshot);
	return cut;
}

void
stream_ddl_start_at(const Progress *progress, Oid member, Cut *cut)
{
	LogOffset offset = {.source = member, .epoch = progress->epoch, .cut = cut};

	if (member == progress->relid)
		offset.batch = ddl_log_resume_at(cut);
	else if (get_rel_relkind(member) == RELKIND_MATVIEW)
	{
		TableStatus status = status_read(member, NULL);

		offset = (LogOffset){.source = member, .epoch = status.epoch, .batch = status.next_batch};
	}
	else
		(void) changelog_summarize(NULL, &offset);
	offset_write(progress->relid, &offset);
}
