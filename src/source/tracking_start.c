/*
 * tracking_start.c
 *	  Prepare tables for a new consumer, without keeping their writers out.
 *
 * This follows CREATE INDEX CONCURRENTLY.  First REPLICA IDENTITY FULL commits,
 * by the scheduler, since a function cannot commit.  Then the consumer waits for
 * the transactions that began to write before that, and may not log old rows.
 * Then it takes its snapshot.  So a stored offset proves that no such writer is
 * left, and a further consumer of the table waits for nobody.
 *
 * Where the scheduler cannot commit the identity, it commits with the
 * consumer's transaction.  Capture logs an update or delete from before that
 * commit as a lost change, which makes a dynamic table rebuild.  It cannot tell
 * those of a writer that is open across the commit, so the commit checks that
 * there is none.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "capture/tracking.h"
#include "internals/relreplident.h"
#include "internals/snapshot_command.h"
#include "source/writers.h"
#include "catalog/locks.h"
#include "catalog/private_table.h"
#include "internals/deadlock_check.h"
#include "source/publications.h"
#include "source/replica_identity.h"
#include "source/subscriber.h"
#include "source/tracking_start.h"
#include "util/attempt.h"
#include "util/shared.h"

/* Tables whose identity may commit with this transaction, in TopTransactionContext. */
static List *checked_at_commit;

void
tracking_mark_untracked(LogOffset *offset)
{
	offset->epoch = 0;
	offset->filenode = InvalidOid;
}

bool
tracking_is_untracked(const LogOffset *offset)
{
	return offset->cut != NULL && offset->epoch == 0 && !OidIsValid(offset->filenode);
}

static bool
has_tracked_offset(Oid relid)
{
	ListCell *cell;

	foreach(cell, offset_list_consumers(relid))
	{
		const LogOffset *offset = offset_read(lfirst_oid(cell), relid);

		if (offset != NULL && !tracking_is_untracked(offset))
			return true;
	}
	return false;
}

/* The replica identity that other transactions see; 0 if they do not see the table. */
static char
committed_identity(Oid relid)
{
	Relation pg_class = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	char identity = 0;

	/* The first command of a transaction sees none of that transaction's changes. */
	snapshot_push_at_command(GetLatestSnapshot(), FirstCommandId);
	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(pg_class, ClassOidIndexId, true, GetActiveSnapshot(), 1, &key);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple))
		identity = ((Form_pg_class) GETSTRUCT(tuple))->relreplident;
	systable_endscan(scan);
	PopActiveSnapshot();
	table_close(pg_class, AccessShareLock);
	return identity;
}

/* Has this transaction given the table REPLICA IDENTITY FULL, while others can write it under the former one? */
static bool
writers_have_former_identity(Oid relid)
{
	Relation table;
	bool differs;

	if (!relation_is_uncommitted(relid) || committed_identity(relid) == REPLICA_IDENTITY_FULL)
		return false;
	table = RelationIdGetRelation(relid);
	differs = table->rd_rel->relreplident == REPLICA_IDENTITY_FULL && !CheckRelationLockedByMe(table, ShareLock, true);
	RelationClose(table);
	return differs;
}

void
tracking_record(Oid relid)
{
	char former = REPLICA_IDENTITY_FULL;

	if (get_rel_relkind(relid) != RELKIND_MATVIEW)
	{
		subscriber_check_key(relid);
		former = relreplident_set(relid, REPLICA_IDENTITY_FULL);
		publications_check_table(relid);
	}
	tracking_remember(relid, former);
	shared_advance_tracking_version();
}

static bool
is_recorded(Relation table)
{
	return (table->rd_rel->relkind == RELKIND_MATVIEW || table->rd_rel->relreplident == REPLICA_IDENTITY_FULL) &&
		   tracking_is_on(RelationGetRelid(table));
}

/*
 * The scheduler must see the table, the extension and the publications as this
 * transaction does, and must not wait for a row that this transaction has
 * changed.  If this transaction keeps writers out anyway, a separate commit
 * gains nothing.
 */
static bool
can_commit_separately(Relation table)
{
	Oid relid = RelationGetRelid(table);

	return !extension_is_uncommitted() && !relation_is_uncommitted(relid) &&
		   !tracking_publications_are_uncommitted() && !lock_is_held(relid, LOCK_TO_TRIM) &&
		   !CheckRelationLockedByMe(table, ShareLock, true);
}

/*
 * Returns whether the scheduler committed the step.  If the creation then fails,
 * the scheduler finds a source with no consumer, and undoes the step.
 *
 * A table can have consumers and lack the identity if it was altered while the
 * library was not loaded.  Those consumers will wait for no writer, so in that
 * case the writers are locked out until the step has committed.
 */
static bool
set_identity_and_record(Relation table)
{
	Oid relid = RelationGetRelid(table);
	bool separately = can_commit_separately(table);
	bool has_consumers = has_tracked_offset(relid);

	if (has_consumers)
		writers_lock_out(relid);
	if (!separately || !scheduler_request_send(SCHEDULER_REQUEST_START_TRACKING, &relid, sizeof(relid)))
	{
		tracking_record(relid);
		return false;
	}
	AcceptInvalidationMessages();
	if (has_consumers)
		UnlockRelationOid(relid, ShareRowExclusiveLock);
	return true;
}

/* The lock keeps other DDL off the table's catalog row, and is kept only if this transaction changes that row. */
static void
record_table(Relation table)
{
	Oid relid = RelationGetRelid(table);
	ResourceOwner owner = CurrentResourceOwner;

	/* A subtransaction leaves its locks to this owner, and only that owner can release them. */
	CurrentResourceOwner = CurTransactionResourceOwner;
	LockRelationOid(relid, ShareUpdateExclusiveLock);
	if (is_recorded(table) || set_identity_and_record(table))
		UnlockRelationOid(relid, ShareUpdateExclusiveLock);
	CurrentResourceOwner = owner;

	/* Older minor releases would decode this transaction's later writes under the identity of its earlier ones. */
	if (CheckRelationLockedByMe(table, RowExclusiveLock, false))
	{
		CacheInvalidateRelcache(table);
		CommandCounterIncrement();
	}
}

/* Returns the tables that may have writers who log no old rows. */
static List *
record_all(List *relids)
{
	List *unsettled = NIL;
	ListCell *cell;

	foreach(cell, relids)
	{
		Oid relid = lfirst_oid(cell);
		Relation table = table_open(relid, AccessShareLock);

		if (table->rd_rel->relkind == RELKIND_MATVIEW)
		{
			/* Only its refreshes write a dynamic table, and they log for themselves. */
			if (!is_recorded(table))
				tracking_record(relid);
		}
		else if (!is_recorded(table) || !has_tracked_offset(relid) || writers_have_former_identity(relid))
		{
			deadlock_become_victim();
			record_table(table);
			unsettled = lappend_oid(unsettled, relid);
		}
		table_close(table, NoLock);
	}
	return unsettled;
}

void
tracking_start_for_stream(List *relids)
{
	List *unsettled = record_all(relids);
	ListCell *cell;

	/* All are waited for before any is locked, since one writer may write several. */
	if (unsettled != NIL)
		writers_await(unsettled);
	foreach(cell, unsettled)
		if (writers_have_former_identity(lfirst_oid(cell)))
			writers_lock_out(lfirst_oid(cell));
}

/* Any offset that is not yet untracked is this transaction's own: see set_identity_and_record(). */
static void
mark_offsets_untracked(Oid relid)
{
	ListCell *cell;

	foreach(cell, offset_list_consumers(relid))
	{
		LogOffset *offset = offset_read(lfirst_oid(cell), relid);

		if (offset == NULL || tracking_is_untracked(offset))
			continue;
		tracking_mark_untracked(offset);
		offset_write(lfirst_oid(cell), offset);
	}
}

/* This never waits.  A prepared transaction takes no lock, since it would keep that until COMMIT PREPARED. */
static void
check_writers_at_commit(bool may_lock)
{
	ListCell *cell;

	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, OidIsValid(installed_extension()) ? checked_at_commit : NIL)
		if (writers_have_former_identity(lfirst_oid(cell)) &&
			!(may_lock && ConditionalLockRelationOid(lfirst_oid(cell), ShareLock)))
			mark_offsets_untracked(lfirst_oid(cell));
	PopActiveSnapshot();
}

static void
on_transaction(XactEvent event, void *arg)
{
	if (checked_at_commit != NIL && (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE))
		check_writers_at_commit(event == XACT_EVENT_PRE_COMMIT);
	checked_at_commit = NIL;
}

static void
schedule_check_at_commit(Oid relid)
{
	static bool is_registered;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (!is_registered)
		RegisterXactCallback(on_transaction, NULL);
	is_registered = true;
	checked_at_commit = list_append_unique_oid(checked_at_commit, relid);
	MemoryContextSwitchTo(caller);
}

static void
await_writers(void *relids)
{
	writers_await(relids);
}

List *
tracking_start_for_table(List *relids, bool may_postpone)
{
	List *unsettled = record_all(relids);
	ErrorData *error;
	ListCell *cell;

	if (unsettled == NIL)
		return NIL;
	foreach(cell, unsettled)
		if (writers_have_former_identity(lfirst_oid(cell)))
			schedule_check_at_commit(lfirst_oid(cell));
	error = attempt_subtransaction(await_writers, unsettled);
	if (error == NULL)
		return NIL;
	if (!may_postpone || error->sqlerrcode != ERRCODE_T_R_DEADLOCK_DETECTED)
		ReThrowError(error);
	return unsettled;
}
