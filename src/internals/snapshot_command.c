/*
 * snapshot_command.c
 *	  Give a snapshot another command ID, and a statement another snapshot.
 *
 * A snapshot's command ID, curcid, says which of the transaction's own changes the
 * snapshot sees.  This file sets that field in copies of snapshots, and replaces the
 * snapshot of a statement that is about to start.
 *
 * Why it is needed: UpdateActiveSnapshotCommandId() can only move a snapshot to the
 * current command, and no function moves one back.  A stream has to read its source
 * without the reading transaction's own changes, which are not in the change log
 * yet.  And a statement that consumes a stream may wait for the previous consumer,
 * whose writes it must then see.  That lock cannot be taken before the statement's
 * snapshot, since only the plan tells which streams the statement reads.
 *
 * What would break it: a PushCopiedSnapshot() that shares its copy, a caller of
 * ExecutorStart() that keeps its own pointer to the snapshot, or a QueryDesc that no
 * longer registers its snapshot.
 *
 * Tests: test/specs/stream_consumers.spec, for the replaced snapshot;
 * test/t/032_internals.pl, for the command ID.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "internals/snapshot_command.h"

void
snapshot_push_at_command(Snapshot snapshot, CommandId command)
{
	Assert(IsMVCCSnapshot(snapshot));
	PushCopiedSnapshot(snapshot);
	GetActiveSnapshot()->curcid = command;
}

void
snapshot_renew_for_statement(QueryDesc *query)
{
	CommandId command = query->snapshot->curcid;

	Assert(query->estate == NULL);
	if (IsolationUsesXactSnapshot() || query->snapshot != GetActiveSnapshot())
		return;
	PopActiveSnapshot();
	snapshot_push_at_command(GetTransactionSnapshot(), command);
	UnregisterSnapshot(query->snapshot);
	query->snapshot = RegisterSnapshot(GetActiveSnapshot());
}
