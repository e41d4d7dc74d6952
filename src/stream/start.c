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
stream_start_tracking(List *partitions)
{
	ListCell *cell;

	foreach(cell, partitions)
	{
		/*
		 * Wait out a running refresh of a dynamic table: it has already decided whether to
		 * log its changes.
		 */
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_MATVIEW)
			lock_take(lfirst_oid(cell), LOCK_TO_REFRESH, 0);
		lock_take(lfirst_oid(cell), LOCK_TO_FOLLOW, 0);
	}
	tracking_start_for_stream(partitions);
}

Cut *
stream_cut_now(void)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	Cut *cut = cut_from_snapshot(snapshot, capture_wal_end());

	UnregisterSnapshot(snapshot);
	return cut;
}

void
stream_start_offset(const StreamProgress *progress, Oid partition, Cut *cut)
{
	LogOffset offset = {.source = partition, .epoch = progress->epoch, .cut = cut};

	Assert(partition == progress->relid || lock_is_held(partition, LOCK_TO_FOLLOW));

	if (partition == progress->relid)
		offset.batch = ddl_log_resume_at(cut);
	else if (get_rel_relkind(partition) == RELKIND_MATVIEW)
	{
		TableStatus status = status_read(partition, NULL);

		offset = (LogOffset){.source = partition, .epoch = status.epoch, .batch = status.next_batch};
	}
	else
	{
		/* This sets offset.batch to the first batch that the cut does not wholly cover. */
		(void) changelog_summarize(NULL, &offset);
	}
	offset_write(progress->relid, &offset);
}
