/*
 * source_ddl.c
 *	  Keep streams right through DDL on their sources.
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

typedef struct Event
{
	const Progress *progress;
	Oid member;
	List *ancestors; /* the tables that it joins or leaves */
} Event;

/* As it stands once no DROP or replacement is under way; NULL if it is gone or stale. */
static Progress *
lock_stream(Oid relid)
{
	LockRelationOid(relid, AccessShareLock);
	return get_rel_name(relid) == NULL || progress_find_gap(relid) != NULL ? NULL : progress_read(relid);
}

List *
stream_ddl_followers(Oid member)
{
	List *found = NIL;
	ListCell *cell;

	foreach(cell, offset_list_consumers(member))
	{
		Progress *progress = progress_read(lfirst_oid(cell)) != NULL ? lock_stream(lfirst_oid(cell)) : NULL;

		if (progress != NULL && offset_read(progress->relid, member) != NULL)
			found = lappend(found, progress);
	}
	return found;
}

void
stream_ddl_lose(Oid relid, const char *phrase)
{
	ListCell *cell;

	foreach(cell, stream_ddl_followers(relid))
		progress_add_gap(((Progress *) lfirst(cell))->relid, psprintf("\"%s\" %s", get_rel_name(relid), phrase));
}

static void
give_up(const char *cause)
{
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg_internal("%s", cause)));
}

static void
handle(AttemptBody handler, Event event, const char *phrase)
{
	const Progress *progress = event.progress;
	ErrorData *error;
	const char *reason;

	CommandCounterIncrement();
	error = attempt_subtransaction(handler, &event);
	if (error == NULL)
		return;
	if (error_is_interruption(error) || error_is_contention(error))
		ReThrowError(error);
	reason = psprintf("\"%s\" %s, and %s", get_rel_name(event.member), phrase, error->message);
	progress_add_gap(progress->relid, reason);
	ereport(WARNING, (errmsg("stream \"%s\" is now stale: %s", get_rel_name(progress->relid), reason)));
}

static void
require_sole_root(const Progress *progress)
{
	if (!OidIsValid(progress_sole_root(progress)))
		give_up("the stream's view reads other tables too");
}

static void
on_truncation(void *arg)
{
	const Event *event = arg;

	require_sole_root(event->progress);
	ddl_log_add_rows(event->progress, event->member, CHANGE_DELETE);
	ddl_log_add_truncation(event->progress);
}

bool
stream_ddl_before_truncate(Oid relid)
{
	bool logged = false;
	ListCell *cell;

	foreach(cell, stream_ddl_followers(relid))
	{
		if (!progress_needs_deletes(lfirst(cell)))
			continue;
		handle(on_truncation, (Event){lfirst(cell), relid}, "was truncated");
		logged = true;
	}
	return logged;
}

static void
add_rows_if_any(const Event *event, ChangeKind kind)
{
	if (partitions_is_empty(event->member, GetLatestSnapshot()))
		return;
	require_sole_root(event->progress);
	ddl_log_add_rows(event->progress, event->member, kind);
}

static void
on_arrival(void *arg)
{
	const Event *event = arg;
	Relation table;
	const char *obstacle;

	/* ALTER TABLE ... INHERIT would not itself keep writers out of the child's own children. */
	deadlock_become_victim();
	table = table_open(event->member, ShareRowExclusiveLock);
	obstacle = tracking_obstacle(table);
	table_close(table, NoLock);
	if (obstacle != NULL)
		give_up(psprintf("it %s", obstacle));

	/* A child can come under the same root by a second parent. */
	if (offset_read(event->progress->relid, event->member) != NULL)
	{
		require_sole_root(event->progress);
		return;
	}
	stream_ddl_track(list_make1_oid(event->member));
	stream_ddl_start_at(event->progress, event->member, stream_ddl_cut_now());
	add_rows_if_any(event, CHANGE_INSERT);
}

void
stream_ddl_note_attached_partition(List *members, List *ancestors)
{
	ListCell *stream;
	ListCell *member;

	foreach(stream, progress_read_all())
		foreach(member, progress_reads_under(lfirst(stream), ancestors) ? members : NIL)
		{
			const Progress *progress = lock_stream(((Progress *) lfirst(stream))->relid);

			if (progress != NULL && progress_reads_under(progress, ancestors))
				handle(on_arrival, (Event){progress, lfirst_oid(member), ancestors}, "was attached");
		}
}

/* The stream goes on to read its log up to here, which capture need not have reached yet. */
static void
on_departure(void *arg)
{
	const Event *event = arg;
	const Progress *progress = event->progress;
	const LogOffset *offset = offset_read(progress->relid, event->member);

	if (progress_has_member(progress, event->member, list_difference_oid(partitions_ancestors(event->member), event->ancestors)))
		give_up("the stream's view reads it in another way too");
	offset_add_detached_partition(progress->relid, offset, detached_partition_begin(event->member, event->ancestors));
	offset_delete_one(progress->relid, offset);
	if (progress_needs_deletes(progress))
		add_rows_if_any(event, CHANGE_DELETE);
}

void
stream_ddl_note_detached_partition(Oid member, List *ancestors, List *doomed)
{
	ListCell *cell;

	foreach(cell, stream_ddl_followers(member))
	{
		const Progress *progress = lfirst(cell);
		List *roots = list_concat_copy(progress->roots, progress->only_roots);

		/* A stream goes with its root. */
		if (progress_reads_under(progress, ancestors) && list_length(list_difference_oid(roots, doomed)) == list_length(roots))
			handle(on_departure, (Event){progress, member, ancestors}, doomed != NIL ? "was dropped" : "was detached");
	}
}
