/*
 * own_changes.c
 *	  Find the changes that this transaction has made to a stream's tables.
 *
 * Those reach the log only after the commit, and in the form that they were written in.  A
 * migration starts the stream's offsets behind them, so it must find them in the tables, where
 * each version of a row tells which transaction and command wrote it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/relation.h"
#include "changelog/log.h"
#include "internals/snapshot_command.h"
#include "source/own_writes.h"
#include "source/partitions.h"
#include "stream/own_changes.h"
#include "stream/refusal.h"

typedef struct OwnChanges
{
	const StreamSource *source;
	Snapshot before; /* sees the tables without the changes */
	Snapshot after;	 /* and with them */
} OwnChanges;

static bool
was_written(Oid stream, Relation table)
{
	/* A refresh writes a dynamic table under this lock, or replaces its file under a stronger one. */
	if (table->rd_rel->relkind == RELKIND_MATVIEW)
		return CheckRelationLockedByMe(table, RowExclusiveLock, true);
	return own_writes_since(table, offset_read(stream, RelationGetRelid(table)));
}

bool
own_changes_exist(const StreamProgress *progress)
{
	bool found = false;
	ListCell *cell;

	foreach(cell, progress_partitions(progress, AccessShareLock))
	{
		Relation table = table_open(lfirst_oid(cell), NoLock);

		found |= was_written(progress->relid, table);
		table_close(table, NoLock);
	}
	return found;
}

/* Has this transaction detached a partition, or added to the DDL log past the stream's offset? */
static bool
has_own_partition_ddl(Oid stream)
{
	uint64 xid = U64FromFullTransactionId(GetTopFullTransactionId());
	ListCell *cell;

	foreach(cell, offset_read_all(stream))
	{
		const LogOffset *from = lfirst(cell);

		if (from->detached != NULL && from->detached->xid == xid)
			return true;
		if (from->source == stream)
		{
			LogOffset to = *from;

			to.cut = cut_from_snapshot(GetLatestSnapshot(), from->cut->own_xid == xid ? from->cut->own_lsn : InvalidXLogRecPtr);
			to.cut->own_xid = xid;
			if (changelog_summarize(from, &to).more_follows)
				return true;
		}
	}
	return false;
}

bool
own_changes_are_hidden(const StreamProgress *progress, CommandId command)
{
	List *partitions = own_changes_exist(progress) ? progress_partitions(progress, AccessShareLock) : NIL;
	bool hidden = has_own_partition_ddl(progress->relid);
	ListCell *cell;

	snapshot_push_at_command(GetLatestSnapshot(), command);
	foreach(cell, partitions)
	{
		Oid former = relation_filenode_under(lfirst_oid(cell), GetActiveSnapshot());

		hidden |= former != relation_filenode_under(lfirst_oid(cell), NULL);
	}
	PopActiveSnapshot();
	return hidden;
}

/* 1 if one of the commands inserted this version of a row, other than by an update; else 0. */
static int
weigh_as_insert(const OwnChanges *own, TupleTableSlot *slot)
{
	HeapTupleHeader header = ExecFetchSlotHeapTuple(slot, false, NULL)->t_data;

	/* Nothing tells the other half of such a move from an insert. */
	if (HeapTupleHeaderIndicatesMovedPartitions(header) && TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetUpdateXid(header)))
		refusal_report(own->source->stream->relid, "This transaction has moved a row to another partition.", HINT_COMMIT_FIRST);
	return TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(header)) && (header->t_infomask & HEAP_UPDATED) == 0 &&
		   HeapTupleHeaderGetCmin(header) >= own->before->curcid;
}

static void
add_partition(const OwnChanges *own, const StreamRoot *root, Relation table, RowSet *rows)
{
	TupleTableSlot *slot = table_slot_create(table, NULL);
	TableScanDesc scan = table_beginscan(table, SnapshotAny, 0, NULL);
	int *positions = palloc(list_length(root->columns) * sizeof(int));
	ListCell *cell;

	foreach(cell, root->columns)
		positions[foreach_current_index(cell)] = partitions_column(RelationGetRelid(table), NULL, root->relid, lfirst_int(cell)) - 1;
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		int weight = own->source->stream->mode != STREAM_STANDARD
						 ? weigh_as_insert(own, slot)
						 : table_tuple_satisfies_snapshot(table, slot, own->after) - table_tuple_satisfies_snapshot(table, slot, own->before);

		CHECK_FOR_INTERRUPTS();
		if (weight == 0)
			continue;
		slot_getallattrs(slot);
		rowset_add_picked(rows, slot->tts_values, slot->tts_isnull, positions, weight);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
}

static RowSet *
changes_of_root(const OwnChanges *own, const StreamRoot *root, TupleDesc desc)
{
	RowSet *rows = rowset_create(desc);
	ListCell *cell;

	foreach(cell, partitions_of(root->relid, root->inherit, AccessShareLock))
	{
		Relation table = table_open(lfirst_oid(cell), NoLock);

		if (was_written(own->source->stream->relid, table))
			add_partition(own, root, table, rows);
		table_close(table, NoLock);
	}
	return rows;
}

/* The callback by which the delta engine asks for the changes of one of the view's tables. */
static RowSet *
host_source_changes(void *arg, const DeltaSource *table)
{
	const OwnChanges *own = arg;
	ListCell *candidate;
	ListCell *root;

	forboth(candidate, own->source->plan->sources, root, own->source->roots)
		if (lfirst(candidate) == table)
			return changes_of_root(own, lfirst(root), table->desc);
	elog(ERROR, "relation %u is not a source of the plan", table->relid);
}

RowSet *
own_changes_compute(const StreamSource *source, Snapshot snapshot, CommandId command)
{
	OwnChanges own = {source};
	DeltaHost host = {.arg = &own, .source_changes = host_source_changes};
	SavedIdentity caller = stream_source_enter_owner(source);
	RowSet *rows;

	Assert(!source->joins);

	snapshot_push_at_command(snapshot, command);
	own.before = GetActiveSnapshot();
	snapshot_push_at_command(snapshot, GetCurrentCommandId(false));
	own.after = GetActiveSnapshot();
	rows = source->plan != NULL ? delta_changes(source->plan, &host) : changes_of_root(&own, linitial(source->roots), source->desc);
	PopActiveSnapshot();
	PopActiveSnapshot();
	owner_leave(caller);
	return rows;
}
