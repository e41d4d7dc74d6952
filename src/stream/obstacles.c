/*
 * obstacles.c
 *	  What becomes of a stream when Citus or TimescaleDB takes over its table's rows.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "stream/backlog.h"
#include "stream/continuity.h"
#include "stream/obstacles.h"
#include "stream/refusal.h"
#include "stream/source_ddl.h"

/* Has the stream initial rows or committed changes to show?  Waits for capture. */
static bool
has_pending_changes(const StreamProgress *progress)
{
	(void) continuity_await(progress);
	return progress->initial || backlog_search(progress).rows != ROW_NONE;
}

void
obstacles_end_streams(Oid relid, const char *obstacle)
{
	ListCell *cell;

	foreach(cell, stream_ddl_lock_streams(relid))
	{
		const StreamProgress *progress = lfirst(cell);
		const char *name = get_rel_name(progress->relid);

		if (has_pending_changes(progress))
			ereport(ERROR,
					(errcode(ERRCODE_OBJECT_IN_USE),
					 errmsg("stream \"%s\" would lose its pending changes", name),
					 errdetail("After this transaction, %s.", stale_describe_obstacle(relid, obstacle)),
					 errhint("Consume the stream or drop it, and then try again.")));
		progress_mark_stale(progress->relid, stale_describe_obstacle(relid, obstacle));
		ereport(WARNING, (errmsg("stream \"%s\" is now stale: %s", name, stale_describe_obstacle(relid, obstacle))));
	}
}

void
obstacles_refuse_rearranged_chunks(void)
{
	ListCell *cell;

	foreach(cell, progress_read_all())
	{
		const StreamProgress *progress = lfirst(cell);

		if (progress_stale_reason(progress->relid) == NULL && stale_by_missed_partition_ddl(progress) != NULL)
			refusal_report(progress->relid, "TimescaleDB would rearrange the chunks of a table that it reads.", HINT_GIVE_UP_STREAM);
	}
}
