/*
 * upkeep.c
 *	  Keep streams right through DDL on their sources.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "capture/status.h"
#include "capture/tracking.h"
#include "catalog/locks.h"
#include "refresh/inputs.h"
#include "refresh/status.h"
#include "runtime/attempt.h"
#include "stream/backlog.h"
#include "stream/sidelog.h"
#include "stream/upkeep.h"

typedef struct Event
{
	const Progress *progress;
	Oid member;
} Event;

void
upkeep_track(Oid member)
{
	/* A refresh under way has already decided whether to log its changes. */
	if (get_rel_relkind(member) == RELKIND_MATVIEW)
		lock_take(member, LOCK_TO_REFRESH, 0);
	lock_take(member, LOCK_TO_FOLLOW, 0);
	tracking_start(member);
}

Cut *
upkeep_cut_now(void)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	Cut *cut = cut_from_snapshot(snapshot, capture_wal_end());

	UnregisterSnapshot(snapshot);
	return cut;
}

void
upkeep_start_at(const Progress *progress, Oid member, Cut *cut)
{
	LogOffset offset = {.source = member, .epoch = progress->epoch, .cut = cut};

	if (member == progress->relid)
		offset.batch = sidelog_resume_at(cut);
	else if (get_rel_relkind(member) == RELKIND_MATVIEW)
	{
		TableStatus status = status_read(member, NULL);

		offset = (LogOffset){.source = member, .epoch = status.epoch, .batch = status.next_batch};
	}
	else
		(void) changelog_survey(NULL, &offset);
	offset_write(progress->relid, &offset);
}

static LogOffset *
find_offset(Oid stream, Oid member)
{
	ListCell *cell;

	foreach(cell, offset_read_all(stream))
		if (((LogOffset *) lfirst(cell))->source == member)
			return lfirst(cell);
	return NULL;
}

/* As it stands once no DROP or replacement is under way; NULL if it is gone or stale. */
static Progress *
lock_stream(Oid relid)
{
	LockRelationOid(relid, AccessShareLock);
	return get_rel_name(relid) == NULL || progress_find_gap(relid) != NULL ? NULL : progress_read(relid);
}

static List *
followers(Oid member)
{
	List *found = NIL;
	ListCell *cell;

	foreach(cell, offset_list_consumers(member))
	{
		Progress *progress = progress_read(lfirst_oid(cell)) != NULL ? lock_stream(lfirst_oid(cell)) : NULL;

		if (progress != NULL && find_offset(progress->relid, member) != NULL)
			found = lappend(found, progress);
	}
	return found;
}

void
upkeep_lose(Oid relid, const char *phrase)
{
	ListCell *cell;

	foreach(cell, followers(relid))
		progress_add_gap(((Progress *) lfirst(cell))->relid, psprintf("\"%s\" %s", get_rel_name(relid), phrase));
}

static void
give_up(const char *cause)
{
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg_internal("%s", cause)));
}

static void
handle(AttemptBody handler, const Progress *progress, Oid member, const char *phrase)
{
	Event event = {progress, member};
	ErrorData *error;
	const char *reason;

	CommandCounterIncrement();
	error = attempt_subtransaction(handler, &event);
	if (error == NULL)
		return;
	if (error_is_interruption(error) || error_is_contention(error))
		ReThrowError(error);
	reason = psprintf("\"%s\" %s, and %s", get_rel_name(member), phrase, error->message);
	progress_add_gap(progress->relid, reason);
	ereport(WARNING, (errmsg("stream \"%s\" is now stale: %s", get_rel_name(progress->relid), reason)));
}

static bool
needs_deletes(const Progress *progress)
{
	return !progress->inserts_only || progress->initial;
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
	sidelog_add_rows(event->progress, event->member, CHANGE_DELETE);
	sidelog_add_truncation(event->progress);
}

bool
upkeep_before_truncate(Oid relid)
{
	bool logged = false;
	ListCell *cell;

	foreach(cell, followers(relid))
	{
		if (!needs_deletes(lfirst(cell)))
			continue;
		handle(on_truncation, lfirst(cell), relid, "was truncated");
		logged = true;
	}
	return logged;
}

static void
on_arrival(void *arg)
{
	const Event *event = arg;
	Relation table = table_open(event->member, ShareRowExclusiveLock);
	const char *obstacle = tracking_obstacle(table);
	bool has_rows = obstacle == NULL && RelationGetNumberOfBlocks(table) > 0;

	table_close(table, NoLock);
	if (obstacle != NULL)
		give_up(psprintf("it %s", obstacle));
	upkeep_track(event->member);
	upkeep_start_at(event->progress, event->member, upkeep_cut_now());
	if (!has_rows)
		return;
	require_sole_root(event->progress);
	sidelog_add_rows(event->progress, event->member, CHANGE_INSERT);
}

/* Its log will go, so what the stream has yet to show of it moves to the side log. */
static void
on_departure(void *arg)
{
	const Event *event = arg;
	const Progress *progress = event->progress;
	Relation table = table_open(event->member, AccessExclusiveLock);
	bool written = CheckRelationLockedByMe(table, RowExclusiveLock, false);
	const LogOffset *from = find_offset(progress->relid, event->member);
	LogOffset to = {.source = event->member, .cut = upkeep_cut_now()};

	table_close(table, NoLock);
	require_sole_root(progress);
	if (written)
		give_up("the same transaction had written to it");
	if (from == NULL || !backlog_await_capture(progress) || changelog_survey(from, &to).lost)
		give_up("some of its changes are missing from the log");
	sidelog_copy_range(progress, from, &to);
	if (needs_deletes(progress))
		sidelog_add_rows(progress, event->member, CHANGE_DELETE);
	inputs_abandon(progress->relid, event->member);
}

void
upkeep_before_drop(Oid relid)
{
	List *doomed = find_all_inheritors(relid, AccessExclusiveLock, NULL);
	ListCell *member;
	ListCell *cell;

	foreach(member, doomed)
		foreach(cell, followers(lfirst_oid(member)))
		{
			const Progress *progress = lfirst(cell);
			List *roots = list_concat_copy(progress->roots, progress->only_roots);

			/* A stream goes with its root. */
			if (list_length(list_difference_oid(roots, doomed)) == list_length(roots))
				handle(on_departure, progress, lfirst_oid(member), "was dropped");
		}
}

static void
follow_membership(Oid stream, List *relids)
{
	const Progress *progress = progress_read(stream);
	List *members = progress != NULL ? progress_members(progress, NoLock) : NIL;
	ListCell *cell;

	foreach(cell, relids)
	{
		Oid relid = lfirst_oid(cell);
		bool is_member = list_member_oid(members, relid);

		if (is_member == (find_offset(stream, relid) != NULL))
			continue;
		progress = lock_stream(stream);
		if (progress == NULL)
			return;
		handle(is_member ? on_arrival : on_departure, progress, relid, is_member ? "was attached" : "was detached");
	}
}

void
upkeep_follow_membership(List *relids)
{
	ListCell *cell;

	foreach(cell, progress_read_all())
		follow_membership(((Progress *) lfirst(cell))->relid, relids);
}
