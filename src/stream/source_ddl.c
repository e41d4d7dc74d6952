/*
 * source_ddl.c
 *	  Keep streams right through DDL on their sources.
 *
 * TRUNCATE and partition DDL change a source's rows without any change being decoded.  The
 * statement makes up for that in its own transaction: it copies the rows into each
 * stream's DDL log (ddl_log.c), and starts or ends the stream's offset for the partition.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "internals/deadlock_check.h"
#include "source/obstacle.h"
#include "source/partitions.h"
#include "stream/ddl_log.h"
#include "stream/source_ddl.h"
#include "stream/start.h"
#include "util/attempt.h"

/* What a statement does to one partition of one stream. */
typedef struct SourceDdlEvent
{
	const StreamProgress *progress;
	Oid partition;
	List *ancestors; /* the tables that the partition is attached to or detached from */
} SourceDdlEvent;

/*
 * Wait for any DROP or replacement of a stream, and then read its progress.  Returns NULL
 * if the stream is gone or marked as stale.
 */
static StreamProgress *
lock_stream(Oid relid)
{
	LockRelationOid(relid, AccessShareLock);
	return get_rel_name(relid) == NULL || progress_stale_reason(relid) != NULL ? NULL : progress_read(relid);
}

List *
stream_ddl_lock_streams(Oid partition)
{
	List *found = NIL;
	ListCell *cell;

	foreach(cell, offset_list_consumers(partition))
	{
		StreamProgress *progress = progress_read(lfirst_oid(cell)) != NULL ? lock_stream(lfirst_oid(cell)) : NULL;

		if (progress != NULL && offset_read(progress->relid, partition) != NULL)
			found = lappend(found, progress);
	}
	return found;
}

void
stream_ddl_mark_stale(Oid relid, const char *phrase)
{
	ListCell *cell;

	foreach(cell, stream_ddl_lock_streams(relid))
		progress_mark_stale(((StreamProgress *) lfirst(cell))->relid, psprintf("\"%s\" %s", get_rel_name(relid), phrase));
}

/*
 * End a handler with an error, whose text handle_or_mark_stale() makes the reason that the
 * stream is stale.
 */
static void
report_cannot_follow(const char *cause)
{
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg_internal("%s", cause)));
}

/*
 * Run "handler" on the event in a subtransaction.  If it fails, mark the stream as stale
 * and warn, unless trying the statement again might succeed.  "phrase" says what happened
 * to the partition, such as "was truncated".
 */
static void
handle_or_mark_stale(AttemptBody handler, SourceDdlEvent event, const char *phrase)
{
	const StreamProgress *progress = event.progress;
	ErrorData *error;
	const char *reason;

	CommandCounterIncrement();
	error = attempt_subtransaction(handler, &event);
	if (error == NULL)
		return;
	if (error_is_interruption(error) || error_is_contention(error))
		ReThrowError(error);
	reason = psprintf("\"%s\" %s, and %s", get_rel_name(event.partition), phrase, error->message);
	progress_mark_stale(progress->relid, reason);
	ereport(WARNING, (errmsg("stream \"%s\" is now stale: %s", get_rel_name(progress->relid), reason)));
}

/* The DDL log does not tell which root a row belongs to, so it serves only a stream that has one. */
static void
require_sole_root(const StreamProgress *progress)
{
	if (!OidIsValid(progress_sole_root(progress)))
		report_cannot_follow("the stream's view reads other tables too");
}

static void
log_truncate(void *arg)
{
	const SourceDdlEvent *event = arg;

	require_sole_root(event->progress);
	ddl_log_add_rows(event->progress, event->partition, CHANGE_DELETE);
	ddl_log_add_truncation(event->progress);
}

bool
stream_ddl_before_truncate(Oid relid)
{
	bool logged = false;
	ListCell *cell;

	foreach(cell, stream_ddl_lock_streams(relid))
	{
		if (!progress_needs_deletes(lfirst(cell)))
			continue;
		handle_or_mark_stale(log_truncate, (SourceDdlEvent){lfirst(cell), relid}, "was truncated");
		logged = true;
	}
	return logged;
}

/*
 * Copy the partition's rows into the DDL log.  An empty partition is no trouble even to a
 * stream with several roots.
 */
static void
add_rows_if_any(const SourceDdlEvent *event, ChangeKind kind)
{
	if (partitions_is_empty(event->partition, GetLatestSnapshot()))
		return;
	require_sole_root(event->progress);
	ddl_log_add_rows(event->progress, event->partition, kind);
}

/* Start tracking an attached partition, give the stream an offset for it, and log its rows as inserts. */
static void
log_attach(void *arg)
{
	const SourceDdlEvent *event = arg;
	Relation table;
	const char *obstacle;

	/* ALTER TABLE ... INHERIT would not itself keep writers out of the child's own children. */
	deadlock_become_victim();
	table = table_open(event->partition, ShareRowExclusiveLock);
	obstacle = tracking_obstacle(table);
	table_close(table, NoLock);
	if (obstacle != NULL)
		report_cannot_follow(psprintf("it %s", obstacle));

	/* A child can come under the same root by a second parent. */
	if (offset_read(event->progress->relid, event->partition) != NULL)
	{
		require_sole_root(event->progress);
		return;
	}
	stream_start_tracking(list_make1_oid(event->partition));
	stream_start_offset(event->progress, event->partition, stream_cut_now());
	add_rows_if_any(event, CHANGE_INSERT);
}

void
stream_ddl_note_attached_partition(List *partitions, List *ancestors)
{
	ListCell *stream;
	ListCell *partition;

	foreach(stream, progress_read_all())
		foreach(partition, progress_reads_under(lfirst(stream), ancestors) ? partitions : NIL)
		{
			const StreamProgress *progress = lock_stream(((StreamProgress *) lfirst(stream))->relid);

			if (progress != NULL && progress_reads_under(progress, ancestors))
				handle_or_mark_stale(log_attach, (SourceDdlEvent){progress, lfirst_oid(partition), ancestors}, "was attached");
		}
}

/*
 * Replace the stream's offset for a detached partition by one that ends here, and log the
 * partition's rows as deletes.  The stream goes on to read the partition's log up to this
 * point, so capture need not have reached it yet.
 */
static void
log_detach(void *arg)
{
	const SourceDdlEvent *event = arg;
	const StreamProgress *progress = event->progress;
	const LogOffset *offset = offset_read(progress->relid, event->partition);

	if (progress_has_partition(progress, event->partition, list_difference_oid(partitions_ancestors(event->partition), event->ancestors)))
		report_cannot_follow("the stream's view reads it in another way too");
	offset_add_detached_partition(progress->relid, offset, detached_partition_begin(event->partition, event->ancestors));
	offset_delete_one(progress->relid, offset);
	if (progress_needs_deletes(progress))
		add_rows_if_any(event, CHANGE_DELETE);
}

void
stream_ddl_note_detached_partition(Oid partition, List *ancestors, List *dropped)
{
	ListCell *cell;

	foreach(cell, stream_ddl_lock_streams(partition))
	{
		const StreamProgress *progress = lfirst(cell);
		List *roots = list_concat_copy(progress->roots, progress->only_roots);

		/* If a root is dropped, the stream is dropped with it. */
		if (progress_reads_under(progress, ancestors) && list_length(list_difference_oid(roots, dropped)) == list_length(roots))
			handle_or_mark_stale(log_detach, (SourceDdlEvent){progress, partition, ancestors}, dropped != NIL ? "was dropped" : "was detached");
	}
}
