/*
 * range.c
 *	  The changes that a stream shows to one snapshot.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/private_table.h"
#include "internals/snapshot_command.h"
#include "refresh/status.h"
#include "source/partitions.h"
#include "stream/backlog.h"
#include "stream/ddl_log.h"
#include "stream/range.h"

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
has_span(const StreamRange *range, Oid relid)
{
	ListCell *cell;

	foreach(cell, range->spans)
		if (((Span *) lfirst(cell))->to.source == relid && ((Span *) lfirst(cell))->to.departure == NULL)
			return true;
	return false;
}

/* The reader's own changes stay ahead of it, but for those that came before the stream. */
static Cut *
end_cut(const StreamRange *range, const Cut *from)
{
	Cut *cut = cut_from_snapshot(range->snapshot, is_own(from->own_xid) ? from->own_lsn : InvalidXLogRecPtr);

	cut->own_xid = U64FromFullTransactionId(GetTopFullTransactionIdIfAny());
	return cut;
}

/* A member that came after the snapshot must not be moved back to it. */
static bool
came_later(const StreamRange *range, const LogOffset *from, const Cut *now)
{
	if (from->cut == NULL || range->outdated || is_own(range->progress->creator))
		return false;
	return is_own(from->cut->own_xid) || !cut_covers(now, from->cut->own_xid, InvalidXLogRecPtr);
}

static void
add_span(StreamRange *range, const Stream *stream, LogOffset *from)
{
	Span *span = palloc0(sizeof(Span));

	span->from = from;
	span->to = (LogOffset){.source = from->source, .epoch = from->epoch, .departure = from->departure, .log_snapshot = range->log_snapshot};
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
	span->survey = changelog_summarize(from, &span->to);
	if (from->source == stream->relid)
		span->to.batch = ddl_log_resume_at(span->to.cut);
	if (span->survey.lost)
		range_report_stale(stream, stale_by_loss(from->source));
	range->changes += span->survey.changes;
	range->spans = lappend(range->spans, span);
}

/* A backstop for what went past our hooks, such as a TRUNCATE that a subscription applied. */
static void
check_truncations(const StreamRange *range, const Stream *stream)
{
	List *seen = NIL;
	ListCell *cell;

	foreach(cell, range->spans)
		if (((Span *) lfirst(cell))->to.source == stream->relid)
			seen = ((Span *) lfirst(cell))->survey.truncators;
	foreach(cell, progress_needs_deletes(range->progress) ? range->spans : NIL)
	{
		const Span *span = lfirst(cell);

		if (list_difference_oid(span->survey.truncators, seen) != NIL)
			range_report_stale(stream, stale_by_loss(span->to.source));
	}
}

static void
add_spans(StreamRange *range, const Stream *stream, List *members)
{
	const Cut *now = cut_from_snapshot(range->snapshot, InvalidXLogRecPtr);
	ListCell *cell;

	range->outdated = !is_own(range->progress->consumer) && !cut_covers(now, range->progress->consumer, InvalidXLogRecPtr);
	range->offsets = offset_read_under(stream->relid, range->log_snapshot);
	foreach(cell, range->offsets)
	{
		LogOffset *from = lfirst(cell);

		if (from->departure == NULL && from->source != stream->relid)
		{
			partitions_lock_leaving(from->source);
			if (!list_member_oid(members, from->source) && backlog_left_unseen(range->progress, from->source))
				range_report_stale(stream, stale_by_loss(from->source));
			members = list_delete_oid(members, from->source);
		}
		if (!came_later(range, from, now))
			add_span(range, stream, from);
	}
	range_report_stale(stream, stale_by_arrival(range->progress, members));
}

/* The statement's own must not stay registered: the next action of a rule advances it in place. */
static Snapshot
register_copy(Snapshot snapshot)
{
	PushCopiedSnapshot(snapshot);
	snapshot = RegisterSnapshot(GetActiveSnapshot());
	PopActiveSnapshot();
	return snapshot;
}

StreamRange *
range_open(const Source *source, Snapshot snapshot)
{
	const Stream *stream = source->stream;
	StreamRange *range = palloc0(sizeof(StreamRange));
	const Progress *progress = progress_read(stream->relid);
	List *members;
	bool is_new;

	range_report_stale(stream, stale_by_record(stream->relid, progress));
	Assert(progress != NULL);
	range_report_stale(stream, source_is_as_before(source, progress->fingerprint) ? NULL : STALE_BY_REDEFINITION);
	range->fingerprint = source->fingerprint;
	members = progress_members(progress, AccessShareLock);

	/* The transaction's own snapshot may be older than a stream that it made. */
	is_new = is_own(progress->creator);
	range->snapshot = register_copy(is_new ? GetLatestSnapshot() : snapshot);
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

static bool
is_same_departure(const LogOffset *a, const LogOffset *b)
{
	return a->source == b->source && a->departure != NULL && b->departure != NULL && a->departure->lsn == b->departure->lsn;
}

static bool
had_departure(const StreamRange *range, const LogOffset *offset)
{
	ListCell *cell;

	foreach(cell, range->offsets)
		if (is_same_departure(lfirst(cell), offset))
			return true;
	return false;
}

/* What has become of a span's offset among the latest: its member may have left since.  NULL if it is gone. */
static const LogOffset *
find_successor(const StreamRange *range, const Span *span, List *latest)
{
	const LogOffset *staying = NULL;
	ListCell *cell;

	foreach(cell, latest)
	{
		const LogOffset *offset = lfirst(cell);

		if (offset->source != span->from->source)
			continue;
		if (span->from->departure != NULL)
		{
			if (is_same_departure(offset, span->from))
				return offset;
		}
		else if (offset->departure == NULL)
			staying = offset;
		else if (!had_departure(range, offset))
			return offset;
	}
	return staying;
}

static bool
is_of_root(const LogOffset *offset, const Root *root)
{
	if (offset->source == root->relid || !root->inherit)
		return offset->source == root->relid;
	return offset->departure != NULL ? detached_partition_is_from(offset->departure, root->relid)
									 : list_member_oid(partitions_ancestors(offset->source), root->relid);
}

/* Copies of the spans that hold changes of a root, with the departures that have come since. */
static List *
spans_of_root(const StreamRange *range, const Root *root)
{
	bool is_sole = OidIsValid(progress_sole_root(range->progress));
	List *latest = offset_read_all(range->progress->relid);
	List *spans = NIL;
	ListCell *cell;

	foreach(cell, range->spans)
	{
		Span span = *(Span *) lfirst(cell);
		const LogOffset *successor;

		if (span.survey.changes == 0)
			continue;
		successor = find_successor(range, &span, latest);
		if (successor != NULL)
			span.to.departure = successor->departure;
		if (is_sole || is_of_root(&span.to, root))
			spans = lappend(spans, memcpy(palloc(sizeof(Span)), &span, sizeof(Span)));
	}
	return spans;
}

static bool
is_among(List *spans, Oid relid)
{
	ListCell *cell;

	foreach(cell, spans)
		if (((Span *) lfirst(cell))->to.source == relid)
			return true;
	return false;
}

void
range_read(const StreamRange *range, const Root *root, ChangeVisitor visit, void *arg)
{
	List *spans = spans_of_root(range, root);
	ListCell *cell;

	foreach(cell, spans)
	{
		const Span *span = lfirst(cell);
		LogReader *reader = ddl_log_open_any(range->progress->relid, span->from, &span->to, root->relid, root->columns);
		const LogChange *next;

		while ((next = changelog_next(reader)) != NULL)
		{
			LogChange change = *next;

			/* The partition that it left has the delete, and so a span with changes. */
			if (OidIsValid(change.moved_from) && !is_among(spans, change.moved_from))
				change.moved_from = InvalidOid;
			if (change.kind != CHANGE_TRUNCATE)
				visit(&change, arg);
		}
		changelog_close(reader);
	}
}

void
range_push_snapshot(const StreamRange *range)
{
	snapshot_push_at_command(range->snapshot, range->command);
}

static bool
is_past_departure(const Span *span)
{
	return span->to.departure != NULL && cut_covers(span->to.cut, span->to.departure->xid, span->to.departure->lsn);
}

void
range_check_tables(const StreamRange *range)
{
	List *members = progress_members(range->progress, AccessShareLock);
	int staying = 0;
	bool intact = true;
	ListCell *cell;

	foreach(cell, members)
		intact = intact && has_span(range, lfirst_oid(cell)) &&
				 relation_filenode_under(lfirst_oid(cell), GetActiveSnapshot()) ==
					 relation_filenode_under(lfirst_oid(cell), NULL);
	foreach(cell, range->spans)
	{
		const Span *span = lfirst(cell);

		intact = intact && !(span->to.source == range->progress->relid && span->survey.more_follows);
		staying += !is_past_departure(span);
	}
	if (!intact || staying != list_length(members) + 1)
		report_conflict(range->progress->relid,
						"A table that it reads was truncated, rewritten or repartitioned during this transaction, "
						"or has a partition whose concurrent detachment is unfinished.");
}

/* False once this transaction has moved it, and for one that was made anew as its member came back. */
static bool
is_unmoved(const LogOffset *offset, const LogOffset *from)
{
	return from->cut == NULL || datumIsEqual(PointerGetDatum(offset->cut), PointerGetDatum(from->cut), false, -1);
}

static void
advance_offsets(const StreamRange *range)
{
	Oid relid = range->progress->relid;
	List *latest = offset_read_all(relid);
	ListCell *cell;

	foreach(cell, range->spans)
	{
		const Span *span = lfirst(cell);
		const LogOffset *successor;
		LogOffset to = span->to;

		if (is_past_departure(span))
		{
			offset_delete_one(relid, &to);
			continue;
		}

		/* With no change in between, an older offset means the same. */
		if (span->survey.changes == 0 && (to.batch == span->from->batch || to.source == relid))
			continue;
		successor = find_successor(range, span, latest);
		if (successor == NULL || !is_unmoved(successor, span->from))
			continue;
		to.departure = successor->departure;
		offset_write(relid, &to);
	}
}

void
range_consume(const StreamRange *range, const Stream *stream)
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
	latest->fingerprint = range->fingerprint;
	latest->initial = false;
	latest->renewed_at = GetCurrentTimestamp();
	progress_write(latest);
}
