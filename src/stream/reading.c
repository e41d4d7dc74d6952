/*
 * reading.c
 *	  The streams that the current transaction reads and consumes.
 *
 * A transaction's first statement on a stream fixes the stream's range for the rest of the
 * transaction, whatever savepoints are rolled back.  Consuming stores that range's end as
 * the offsets, so it commits or rolls back with the statement's other effects.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "catalog/locks.h"
#include "catalog/relation.h"
#include "internals/snapshot_command.h"
#include "stream/backlog.h"
#include "stream/continuity.h"
#include "stream/reading.h"
#include "stream/restored.h"
#include "stream/sequence.h"
#include "stream/stream.h"
#include "util/settings.h"

/* A stream that this transaction has read, and the range that it shows. */
typedef struct StreamReading
{
	Oid relid;
	int64 token; /* new each time that the stream is replaced */
	StreamRange *range;
	bool consumed;		 /* a statement has, though it may have been rolled back */
	int64 last_sequence; /* see reading_note_sequence() */
} StreamReading;

/* This transaction's StreamReadings, in TopTransactionContext. */
static List *readings;

/* The OIDs of the streams that it has migrated, there too.  Some of those migrations may have been rolled back. */
static List *migrated;

/*
 * Only computing the rows tells how many there are, and a consuming statement need not do that.
 * So the number is stored at the commit.  A consumption that was rolled back has lost its lock.
 */
static void
store_sequence(const StreamReading *reading)
{
	if (reading->consumed && reading->last_sequence > 0 && lock_is_held(reading->relid, LOCK_TO_REFRESH) &&
		get_rel_name(reading->relid) != NULL && reading->last_sequence > stream_sequence_read(reading->relid, NULL))
		stream_sequence_write(reading->relid, reading->last_sequence);
}

static void
on_transaction_end(XactEvent event, void *arg)
{
	ListCell *cell;

	/* After an abort, the resource owner lets go of the snapshots without a warning. */
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		foreach(cell, readings)
		{
			const StreamRange *range = ((StreamReading *) lfirst(cell))->range;

			store_sequence(lfirst(cell));
			UnregisterSnapshotFromOwner(range->snapshot, TopTransactionResourceOwner);
			UnregisterSnapshotFromOwner(range->log_snapshot, TopTransactionResourceOwner);
		}
	readings = migrated = NIL;
}

static void
watch_transaction_end(void)
{
	static bool has_callback;

	if (!has_callback)
		RegisterXactCallback(on_transaction_end, NULL);
	has_callback = true;
}

void
reading_note_migration(Oid relid)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	watch_transaction_end();
	migrated = list_append_unique_oid(migrated, relid);
	MemoryContextSwitchTo(caller);
}

/* Was the range fixed on the other side of one of this transaction's own migrations? */
static bool
is_superseded(const StreamReading *reading)
{
	return list_member_oid(migrated, reading->relid) && reading->range->stamp != saved_stamp(reading->relid, NULL);
}

static StreamReading *
find_reading(int64 token)
{
	ListCell *cell;

	foreach(cell, readings)
		if (((StreamReading *) lfirst(cell))->token == token && !is_superseded(lfirst(cell)))
			return lfirst(cell);
	return NULL;
}

/* Move a snapshot's registration from the current resource owner to that of the top transaction. */
static void
keep_until_transaction_end(Snapshot snapshot)
{
	RegisterSnapshotOnOwner(snapshot, TopTransactionResourceOwner);
	UnregisterSnapshot(snapshot);
}

/* Open a stream's range, and keep it until the transaction ends. */
static StreamReading *
add_reading(const StreamSource *source, Snapshot snapshot)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	StreamReading *reading = palloc(sizeof(StreamReading));

	watch_transaction_end();
	*reading = (StreamReading){source->stream->relid, source->stream->token, range_open(source, snapshot)};
	keep_until_transaction_end(reading->range->snapshot);
	keep_until_transaction_end(reading->range->log_snapshot);
	readings = lappend(readings, reading);
	MemoryContextSwitchTo(caller);
	return reading;
}

/*
 * The executor checks this privilege too, but a role can call _stream_rows() directly
 * after another role of the same transaction has begun the reading.
 */
static void
require_select(Oid relid)
{
	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_VIEW, get_rel_name(relid));
}

static void
require_delete(Oid relid)
{
	if (pg_class_aclcheck(relid, GetUserId(), ACL_DELETE) != ACLCHECK_OK)
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied to consume stream \"%s\"", get_rel_name(relid)),
				 errdetail("A statement that reads a stream and writes consumes it, which takes the DELETE privilege on the stream."),
				 errhint("Read it with SELECT or COPY, or have its owner run GRANT DELETE ON %s TO %s.",
						 relation_qualified_name(relid), quote_identifier(GetUserNameFromId(GetUserId(), false)))));
}

void
reading_await_start(const Stream *stream, QueryDesc *query)
{
	if (progress_read_under(stream->relid, query->snapshot) != NULL || pg_class_aclcheck(stream->relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		return;
	restored_await_start(stream->relid);
	snapshot_renew_for_statement(query);
}

void
reading_lock(List *streams, QueryDesc *query)
{
	ListCell *cell;

	if (XactReadOnly)
		ereport(ERROR,
				(errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				 errmsg("cannot consume a stream in a read-only transaction")));
	foreach(cell, streams)
	{
		Oid relid = ((Stream *) lfirst(cell))->relid;

		require_select(relid);
		require_delete(relid);
		lock_take(relid, LOCK_TO_REFRESH, 0);
	}

	/* A MERGE that has waited must see what the previous consumer wrote to its target. */
	snapshot_renew_for_statement(query);
}

/* Open a stream's source, after checking that the current user may read the stream here and now. */
static StreamSource *
open_for_current_user(const Stream *stream)
{
	/* A materialized view would hold rows that depend on when it was refreshed. */
	if (InSecurityRestrictedOperation())
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot read stream \"%s\" within security-restricted operation", get_rel_name(stream->relid)),
				 errhint("A materialized view or dynamic table can read the stream's source instead.")));
	require_select(stream->relid);
	LockRelationOid(stream->source, AccessShareLock);
	stream_source_check_reader(stream);

	/*
	 * Report staleness first.  Opening the source may fail for the same cause, with no
	 * hint at how to recover.
	 */
	stale_report(stream, stale_by_record(stream->relid, progress_read(stream->relid)));
	return stream_source_open(stream);
}

void
reading_begin(const Stream *stream, Snapshot snapshot, bool consumes)
{
	const StreamSource *source = open_for_current_user(stream);
	StreamReading *reading = find_reading(stream->token);

	if (reading == NULL)
		reading = add_reading(source, snapshot);
	if (reading->relid != stream->relid)
		ereport(ERROR,
				(errcode(ERRCODE_DUPLICATE_OBJECT),
				 errmsg("stream \"%s\" is a copy of another that this transaction has read", get_rel_name(stream->relid)),
				 errhint("Recreate it with SELECT %s.", declaration_recreating_call(stream))));
	range_check_stamp(reading->range);
	if (consumes)
		range_consume(reading->range, stream);
	reading->consumed |= consumes;
}

/* An earlier reading of the stream, from before a migration, has yet to store its number. */
int64
reading_former_sequence(int64 token)
{
	const StreamReading *reading = find_reading(token);
	int64 last = stream_sequence_read(reading->relid, reading->range->log_snapshot);

	for (int i = 0; list_nth(readings, i) != reading; i++)
	{
		const StreamReading *earlier = list_nth(readings, i);

		if (earlier->relid == reading->relid && earlier->consumed)
			last = Max(last, earlier->last_sequence);
	}
	return last;
}

void
reading_note_sequence(int64 token, int64 last)
{
	find_reading(token)->last_sequence = last;
}

StreamSource *
reading_resume(int64 token, const StreamRange **range)
{
	const StreamReading *reading;
	const Stream *stream;
	StreamSource *source;

	settings_require_preload();
	reading = find_reading(token);
	stream = reading != NULL ? declaration_read(reading->relid) : NULL;
	if (stream == NULL || stream->token != token)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("dynamic_tables._stream_rows() can be called only by a stream"),
				 errhint("Make one with dynamic_tables.create_stream().")));
	source = open_for_current_user(stream);
	*range = reading->range;
	stale_report(stream, stream_source_is_unchanged(source, (*range)->fingerprint) ? NULL : STALE_BY_REDEFINITION);
	return source;
}

/*
 * Has this transaction fixed a range of the stream that may have rows?  Those rows repeat
 * until the transaction ends, even after it has consumed them.
 */
static bool
has_data_in_transaction(Oid relid)
{
	ListCell *cell;

	foreach(cell, readings)
	{
		const StreamReading *reading = lfirst(cell);

		if (reading->relid == relid && (reading->range->progress->initial || range_may_have_rows(reading->range)))
			return true;
	}
	return false;
}

/* Is the stream empty and not stale, as far as capture has got? */
static bool
is_empty_so_far(const StreamProgress *progress)
{
	StreamBacklog backlog = backlog_search(progress);

	return backlog.rows == ROW_NONE && backlog.stale_reason == NULL;
}

bool
stream_has_data(Oid stream)
{
	const StreamProgress *progress = progress_read(stream);

	/* Look before waiting, so that capture is not woken while there is a backlog anyway. */
	return progress == NULL || progress->initial || has_data_in_transaction(stream) || !is_empty_so_far(progress) ||
		   continuity_may_have_gap(progress) || !is_empty_so_far(progress);
}
