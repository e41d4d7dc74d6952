/*
 * stale.c
 *	  Find out whether a stream has lost changes, and say why.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/lag.h"
#include "changelog/log.h"
#include "source/obstacle.h"
#include "source/partitions.h"
#include "stream/stale.h"

const char *
stale_describe_obstacle(Oid relid, const char *obstacle)
{
	return psprintf("\"%s\" %s, whose changes cannot be captured", get_rel_name(relid), obstacle);
}

const char *
stale_by_obstacle(const Progress *progress)
{
	ListCell *cell;

	foreach(cell, list_concat_copy(progress->roots, progress->only_roots))
	{
		const char *obstacle = get_rel_name(lfirst_oid(cell)) != NULL ? extension_obstacle(lfirst_oid(cell)) : NULL;

		if (obstacle != NULL)
			return stale_describe_obstacle(lfirst_oid(cell), obstacle);
	}
	return NULL;
}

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

static bool
can_be_recreated(const Stream *stream)
{
	const Progress *progress = progress_read(stream->relid);

	return progress == NULL || stale_by_obstacle(progress) == NULL;
}

void
range_report_stale(const Stream *stream, const char *reason)
{
	if (reason != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("stream \"%s\" is stale: %s", get_rel_name(stream->relid), reason),
				 can_be_recreated(stream)
					 ? errhint("Recreate it with SELECT %s. To start from the source's rows, add show_initial_rows => true.",
							   declaration_recreating_call(stream))
					 : errhint("Drop it. A dynamic table can read that table, and a stream can follow the dynamic table.")));
}
