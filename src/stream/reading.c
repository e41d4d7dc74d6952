/*
 * reading.c
 *	  The streams that the current transaction reads and consumes.
 *
 * A transaction's first statement on a stream fixes its range, which outlasts
 * savepoints.  Consuming writes that range's end as the offsets, so it commits
 * or rolls back with the statement's other effects.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "catalog/locks.h"
#include "internals/snapshot_command.h"
#include "util/settings.h"
#include "stream/backlog.h"
#include "stream/reading.h"
#include "stream/stream.h"

typedef struct StreamReading
{
	Oid relid;
	int64 token; /* new each time that the stream is replaced */
	StreamRange *range;
} StreamReading;

/* In TopTransactionContext. */
static List *readings;

static void
on_transaction_end(XactEvent event, void *arg)
{
	ListCell *cell;

	/* After an abort, the resource owner lets go of the snapshots without a warning. */
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		foreach(cell, readings)
		{
			const StreamRange *range = ((StreamReading *) lfirst(cell))->range;

			UnregisterSnapshotFromOwner(range->snapshot, TopTransactionResourceOwner);
			UnregisterSnapshotFromOwner(range->log_snapshot, TopTransactionResourceOwner);
		}
	readings = NIL;
}

static StreamReading *
find_reading(int64 token)
{
	ListCell *cell;

	foreach(cell, readings)
		if (((StreamReading *) lfirst(cell))->token == token)
			return lfirst(cell);
	return NULL;
}

static void
keep_until_transaction_end(Snapshot snapshot)
{
	RegisterSnapshotOnOwner(snapshot, TopTransactionResourceOwner);
	UnregisterSnapshot(snapshot);
}

static StreamReading *
add_reading(const StreamSource *source, Snapshot snapshot)
{
	static bool has_callback;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	StreamReading *reading = palloc(sizeof(StreamReading));

	if (!has_callback)
		RegisterXactCallback(on_transaction_end, NULL);
	has_callback = true;
	*reading = (StreamReading){source->stream->relid, source->stream->token, range_open(source, snapshot)};
	keep_until_transaction_end(reading->range->snapshot);
	keep_until_transaction_end(reading->range->log_snapshot);
	readings = lappend(readings, reading);
	MemoryContextSwitchTo(caller);
	return reading;
}

static bool
collect_streams(Node *node, List **relids)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, collect_streams, relids, QTW_EXAMINE_RTES_BEFORE);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, collect_streams, relids);
	if (((RangeTblEntry *) node)->relkind == RELKIND_VIEW && declaration_read(((RangeTblEntry *) node)->relid) != NULL)
		*relids = list_append_unique_oid(*relids, ((RangeTblEntry *) node)->relid);
	return false;
}

List *
reading_streams_of_query(Query *query)
{
	List *relids = NIL;

	(void) collect_streams((Node *) query, &relids);
	return relids;
}

void
reading_keep_in_plan(PlannedStmt *statement, List *relids)
{
	ListCell *cell;

	foreach(cell, relids)
	{
		RangeTblEntry *entry = makeNode(RangeTblEntry);

		entry->rtekind = RTE_RELATION;
		entry->relid = lfirst_oid(cell);
		entry->relkind = RELKIND_VIEW;
		entry->rellockmode = AccessShareLock;
		entry->eref = makeAlias(get_rel_name(entry->relid), NIL);
		statement->rtable = lappend(statement->rtable, entry);
		statement->relationOids = lappend_oid(statement->relationOids, entry->relid);
	}
}

List *
reading_find_streams(const PlannedStmt *statement)
{
	List *views = NIL;
	List *streams = NIL;
	ListCell *cell;

	foreach(cell, statement->rtable)
		if (lfirst_node(RangeTblEntry, cell)->relkind == RELKIND_VIEW)
			views = list_append_unique_oid(views, lfirst_node(RangeTblEntry, cell)->relid);
	list_sort(views, list_oid_cmp);
	foreach(cell, views)
	{
		Stream *stream = declaration_read(lfirst_oid(cell));

		if (stream != NULL)
			streams = lappend(streams, stream);
	}
	list_free(views);
	return streams;
}

/* The executor's check is not enough: the role may call the stream's function after another has begun the reading. */
static void
require_select(Oid relid)
{
	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_VIEW, get_rel_name(relid));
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
		lock_take(relid, LOCK_TO_REFRESH, 0);
	}

	/* A MERGE that has waited must see what the previous consumer wrote to its target. */
	snapshot_renew_for_statement(query);
}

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

	/* Whatever made it stale may also be refused below, with no word of how to recover. */
	stale_report(stream, stale_by_record(stream->relid, progress_read(stream->relid)));
	return stream_source_open(stream);
}

void
reading_begin(const Stream *stream, Snapshot snapshot, bool consumes)
{
	const StreamSource *source = open_for_current_user(stream);
	const StreamReading *reading = find_reading(stream->token);

	if (reading == NULL)
		reading = add_reading(source, snapshot);
	if (reading->relid != stream->relid)
		ereport(ERROR,
				(errcode(ERRCODE_DUPLICATE_OBJECT),
				 errmsg("stream \"%s\" is a copy of another that this transaction has read", get_rel_name(stream->relid)),
				 errhint("Recreate it with SELECT %s.", declaration_recreating_call(stream))));
	if (consumes)
		range_consume(reading->range, stream);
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

/* Its rows repeat until the transaction ends, even once it has consumed them. */
static bool
has_data_in_transaction(Oid relid)
{
	ListCell *cell;

	foreach(cell, readings)
	{
		const StreamReading *reading = lfirst(cell);

		if (reading->relid == relid && (reading->range->changes > 0 || reading->range->progress->initial))
			return true;
	}
	return false;
}

static bool
is_quiet(const Progress *progress)
{
	Backlog backlog = backlog_measure(progress->relid, progress, 1);

	return backlog.changes == 0 && backlog.stale_reason == NULL;
}

bool
stream_has_data(Oid stream)
{
	const Progress *progress = progress_read(stream);

	/* The first look spares capture a wake-up while there is a backlog. */
	return progress == NULL || progress->initial || has_data_in_transaction(stream) || !is_quiet(progress) ||
		   !backlog_await_capture(progress) || !is_quiet(progress);
}
