/*
 * range.c
 *	  The changes that a stream shows to one snapshot.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/storage.h"
#include "refresh/status.h"
#include "stream/backlog.h"
#include "stream/range.h"
#include "stream/sidelog.h"

void
range_report_stale(const Stream *stream, const char *reason)
{
	if (reason != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("stream \"%s\" is stale: %s", get_rel_name(stream->relid), reason),
				 errhint("Recreate it with SELECT %s. To start from the source's rows, add show_initial_rows => true.",
						 declaration_recreating_call(stream))));
}

static void
report_conflict(Oid relid, const char *detail)
{
	ereport(ERROR,
			(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			 errmsg("could not serialize access to stream \"%s\"", get_rel_name(relid)),
			 errdetail_internal("%s", detail),
			 errhint("Retry the transaction.")));
}

static bool
is_own(uint64 xid)
{
	return xid == U64FromFullTransactionId(GetTopFullTransactionIdIfAny());
}

static bool
has_span(const Range *range, Oid relid)
{
	ListCell *cell;

	foreach(cell, range->spans)
		if (((Span *) lfirst(cell))->to.source == relid)
			return true;
	return false;
}

/* The reader's own changes stay ahead of it, but for those that came before the stream. */
static Cut *
end_cut(const Range *range, const Cut *from)
{
	Cut *cut = cut_from_snapshot(range->snapshot, is_own(from->own_xid) ? from->own_lsn : InvalidXLogRecPtr);

	cut->own_xid = U64FromFullTransactionId(GetTopFullTransactionIdIfAny());
	return cut;
}

/* A member that came after the snapshot must not be moved back to it. */
static bool
came_later(const Range *range, const LogOffset *from, const Cut *now)
{
	if (from->cut == NULL || range->outdated || is_own(range->progress->creator))
		return false;
	return is_own(from->cut->own_xid) || !cut_covers(now, from->cut->own_xid, InvalidXLogRecPtr);
}

static void
add_span(Range *range, const Stream *stream, LogOffset *from)
{
	Span *span = palloc0(sizeof(Span));

	span->from = from;
	span->to = (LogOffset){.source = from->source, .epoch = from->epoch, .log_snapshot = range->log_snapshot};
	if (from->cut != NULL)
		span->to.cut = end_cut(range, from->cut);
	else
	{
		range_push_snapshot(range);
		span->to.batch = Max(status_read(from->source, GetActiveSnapshot()).next_batch, from->batch);
		PopActiveSnapshot();
		if (status_read(from->source, NULL).epoch != from->epoch)
			range_report_stale(stream, stale_by_loss(from->source));
	}
	span->survey = changelog_survey(from, &span->to);
	if (from->source == stream->relid)
		span->to.batch = sidelog_resume_at(span->to.cut);
	if (span->survey.lost || get_rel_name(from->source) == NULL)
		range_report_stale(stream, stale_by_loss(from->source));
	range->changes += span->survey.changes;
	range->spans = lappend(range->spans, span);
}

/* A backstop for what went past our hooks, such as a TRUNCATE that a subscription applied. */
static void
check_truncations(const Range *range, const Stream *stream)
{
	Oid truncated = InvalidOid;
	ListCell *cell;

	if (range->progress->inserts_only && !range->progress->initial)
		return;
	foreach(cell, range->spans)
	{
		const Span *span = lfirst(cell);

		if (span->survey.truncated && span->to.source == stream->relid)
			return;
		if (span->survey.truncated)
			truncated = span->to.source;
	}
	if (OidIsValid(truncated))
		range_report_stale(stream, stale_by_loss(truncated));
}

static void
add_spans(Range *range, const Stream *stream, List *members)
{
	const Cut *now = cut_from_snapshot(range->snapshot, InvalidXLogRecPtr);
	ListCell *cell;

	range->outdated = !is_own(range->progress->consumer) && !cut_covers(now, range->progress->consumer, InvalidXLogRecPtr);
	foreach(cell, offset_read_under(stream->relid, range->log_snapshot))
	{
		LogOffset *from = lfirst(cell);

		members = list_delete_oid(members, from->source);
		LockRelationOid(from->source, AccessShareLock);
		if (!came_later(range, from, now))
			add_span(range, stream, from);
	}
	if (members != NIL)
		range_report_stale(stream, stale_by_loss(linitial_oid(members)));
}

Range *
range_open(const Source *source, Snapshot snapshot)
{
	const Stream *stream = source->stream;
	Range *range = palloc0(sizeof(Range));
	const Progress *progress = progress_read(stream->relid);
	List *members;
	bool is_new;

	range_report_stale(stream, stale_by_record(stream->relid, progress));
	Assert(progress != NULL);
	range_report_stale(stream, progress->fingerprint != source->fingerprint ? STALE_BY_REDEFINITION : NULL);
	members = progress_members(progress, AccessShareLock);

	/* The transaction's own snapshot may be older than a stream that it made. */
	is_new = is_own(progress->creator);
	range->snapshot = RegisterSnapshot(is_new ? GetLatestSnapshot() : snapshot);
	range->command = is_new ? progress->creator_command : FirstCommandId;
	range_report_stale(stream, backlog_await_capture(progress) ? NULL : STALE_BY_RESTART);
	range->log_snapshot = RegisterSnapshot(GetLatestSnapshot());

	/* Read after the offsets' snapshot, these tell of whatever moved or released them. */
	range->progress = progress_read(stream->relid);
	range_report_stale(stream, stale_by_record(stream->relid, range->progress));
	add_spans(range, stream, members);
	check_truncations(range, stream);
	range_report_stale(stream, stale_by_retention(range->progress, range->changes > 0));
	if (range->outdated && range->progress->initial)
		report_conflict(stream->relid, "It was created after this transaction's snapshot was taken.");
	return range;
}

void
range_read(const Range *range, const Root *root, ChangeVisitor visit, void *arg)
{
	bool is_sole = OidIsValid(progress_sole_root(range->progress));
	List *members = is_sole ? NIL : root_members(root->relid, root->inherit, AccessShareLock);
	ListCell *cell;

	foreach(cell, range->spans)
	{
		const Span *span = lfirst(cell);
		const LogChange *change;
		LogReader *reader;

		if (span->survey.changes == 0 || !(is_sole || list_member_oid(members, span->to.source)))
			continue;
		reader = sidelog_open_any(range->progress->relid, span->from, &span->to, root->relid, root->columns);
		while ((change = changelog_next(reader)) != NULL)
			if (change->kind != CHANGE_TRUNCATE)
				visit(change, arg);
		changelog_close(reader);
	}
}

void
range_push_snapshot(const Range *range)
{
	PushCopiedSnapshot(range->snapshot);
	GetActiveSnapshot()->curcid = range->command;
}

void
range_check_tables(const Range *range)
{
	List *members = progress_members(range->progress, AccessShareLock);
	bool intact = list_length(range->spans) == list_length(members) + 1;
	ListCell *cell;

	foreach(cell, members)
		intact = intact && has_span(range, lfirst_oid(cell)) &&
				 storage_filenode_under(lfirst_oid(cell), GetActiveSnapshot()) ==
					 storage_filenode_under(lfirst_oid(cell), NULL);
	foreach(cell, range->spans)
	{
		const Span *span = lfirst(cell);

		intact = intact && !(span->to.source == range->progress->relid && span->survey.more_follows);
	}
	if (!intact)
		report_conflict(range->progress->relid,
						"A table that it reads was truncated, rewritten or repartitioned during this transaction.");
}

static void
advance_offsets(const Range *range)
{
	Oid relid = range->progress->relid;
	List *followed = NIL;
	ListCell *cell;

	foreach(cell, offset_read_all(relid))
		followed = lappend_oid(followed, ((LogOffset *) lfirst(cell))->source);
	foreach(cell, range->spans)
	{
		Span *span = lfirst(cell);

		if (!list_member_oid(followed, span->to.source))
			report_conflict(relid, "Its source lost a partition or child after this transaction first read it.");

		/* With no change in between, an older offset means the same. */
		if (span->survey.changes > 0 || (span->to.batch != span->from->batch && span->to.source != relid))
			offset_write(relid, &span->to);
	}
}

void
range_consume(const Range *range, const Stream *stream)
{
	Progress *latest = progress_read(stream->relid);

	range_report_stale(stream, stale_by_record(stream->relid, latest));
	Assert(latest != NULL);
	if (range->outdated || (latest->consumer != range->progress->consumer && !is_own(latest->consumer)))
		report_conflict(stream->relid, "Another transaction has consumed it since this one took its snapshot of it.");

	/* What changed after the initial rows comes next, so the offsets stay. */
	if (!range->progress->initial)
		advance_offsets(range);
	latest->consumer = U64FromFullTransactionId(GetTopFullTransactionId());
	latest->initial = false;
	latest->renewed_at = GetCurrentTimestamp();
	progress_write(latest);
}
