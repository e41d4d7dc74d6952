/*
 * missed_writes.c
 *	  Writes to tracked tables that a new slot came too late for.
 *
 * What a transaction wrote before the slot was made is never decoded.  For a table whose
 * tracking starts later, that does no harm: the start of tracking waits for the table's
 * writers, so every consumer's first snapshot sees their writes.  But a table can be
 * tracked already, as when the previous slot was lost.  Each of its open writers then gets
 * a lost change in the log.  A dynamic table whose offset does not cover that writer
 * rebuilds once the writer has ended.  A stream cannot rebuild, so its creation waits for
 * the writer: see writers_await_undecoded().  An older stream finds out whether it has
 * lost anything when it is taken up (stream/continuity.c).
 *
 * A writer of a stream's table waits for the slot (stream/write_gate.c), with the table
 * locked already.  To show that it has not written yet, it holds one more lock, which
 * conflicts with none.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "catalog/pg_extension.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "storage/procarray.h"
#include "utils/lsyscache.h"

#include "capture/missed_writes.h"
#include "capture/tracking.h"
#include "changelog/log.h"
#include "compat.h"

static LOCKTAG
waiting_tag(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ExtensionRelationId, relid, 2);
	return tag;
}

void
missed_writes_begin_waiting(List *relids)
{
	ListCell *cell;

	foreach(cell, relids)
	{
		LOCKTAG tag = waiting_tag(lfirst_oid(cell));

		(void) LockAcquire(&tag, AccessShareLock, false, false);
	}
}

void
missed_writes_end_waiting(List *relids)
{
	ListCell *cell;

	foreach(cell, relids)
	{
		LOCKTAG tag = waiting_tag(lfirst_oid(cell));

		(void) LockRelease(&tag, AccessShareLock, false);
	}
}

/* Is the holder of a lock on a table only waiting to write that table? */
static bool
is_only_waiting(const LockData *all, const LockInstanceData *lock)
{
	LOCKTAG tag = waiting_tag(lock->locktag.locktag_field2);

	for (int i = 0; i < all->nelements; i++)
		if (all->locks[i].pid == lock->pid && memcmp(&all->locks[i].locktag, &tag, sizeof(tag)) == 0)
			return true;
	return false;
}

/* The IDs of the running top-level transactions, in a list of OIDs. */
static List *
list_running_xids(void)
{
	RunningTransactions running = GetRunningTransactionData();
	List *xids = NIL;

	LWLockRelease(XidGenLock);
	LWLockRelease(ProcArrayLock);
	for (int i = 0; i < running->xcnt; i++)
		xids = lappend_oid(xids, running->xids[i]);
	return xids;
}

/* The table in this database whose rows a lock's holder may have changed; or InvalidOid. */
static Oid
written_table(const LockInstanceData *lock)
{
	if (lock->locktag.locktag_type != LOCKTAG_RELATION || lock->locktag.locktag_field1 != MyDatabaseId ||
		(lock->holdMask & (LOCKBIT_ON(RowExclusiveLock) | LOCKBIT_ON(AccessExclusiveLock))) == 0)
		return InvalidOid;
	return lock->locktag.locktag_field2;
}

/*
 * Which of the transactions "xids" holds a lock?  Each transaction holds a lock on its own
 * ID, so look for that lock of the same holder.  A prepared transaction has no process,
 * and is matched by its virtual transaction ID.
 */
static TransactionId
find_holder(const LockData *all, const LockInstanceData *lock, List *xids)
{
	for (int i = 0; i < all->nelements; i++)
	{
		const LockInstanceData *other = &all->locks[i];

		if (other->locktag.locktag_type == LOCKTAG_TRANSACTION && (other->holdMask & LOCKBIT_ON(ExclusiveLock)) != 0 &&
			((lock->pid != 0 && lock->pid == other->pid) || compat_locks_have_same_vxid(lock, other)) &&
			list_member_oid(xids, other->locktag.locktag_field1))
			return other->locktag.locktag_field1;
	}
	return InvalidTransactionId;
}

/* Append a batch with one lost change to a table's log. */
static void
log_loss(Oid relid, TransactionId xid, XLogRecPtr position, int64 batch_number)
{
	BatchBuilder batch;

	batch_begin(&batch, CreateTemplateTupleDesc(0));
	batch_add_missed_writes(&batch, xid_with_epoch(xid), position);
	changelog_append(relid, batch_number, PointerGetDatum(batch.runs.data), PointerGetDatum(batch.changes.data));
	batch_free(&batch);
}

/*
 * Is the relation a tracked base table?  A dynamic table logs its own changes, and numbers
 * their batches itself.
 */
static bool
is_decoded(Oid relid, List *tracked)
{
	return list_member_oid(tracked, relid) && get_rel_relkind(relid) == RELKIND_RELATION;
}

void
missed_writes_log(XLogRecPtr position, int64 *next_batch)
{
	List *xids = list_running_xids();
	List *tracked = tracking_candidates();
	const LockData *all = GetLockStatusData();

	Assert(IsTransactionState() && !XLogRecPtrIsInvalid(position));

	for (int i = 0; i < all->nelements; i++)
	{
		Oid relid = written_table(&all->locks[i]);
		TransactionId xid = is_decoded(relid, tracked) ? find_holder(all, &all->locks[i], xids) : InvalidTransactionId;

		if (TransactionIdIsValid(xid) && !is_only_waiting(all, &all->locks[i]))
			log_loss(relid, xid, position, (*next_batch)++);
	}
}
