/*
 * locks.c
 *	  The extension's heavyweight locks.
 *
 * They are object locks on a relation's pg_class row, which PostgreSQL itself
 * never takes.  So they are seen by the deadlock detector and in pg_locks, but
 * hold up no reader, writer or vacuum.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "utils/inval.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "catalog/locks.h"
#include "compat.h"
#include "util/attempt.h"

/* Several times as long as a worker waits for a lock; see process_limit_lock_waits(). */
#define GIVE_WAY_MS 500
#define POLL_MS 5

typedef struct LockWait
{
	Oid relid;
	ResourceOwner owner;
} LockWait;

static const struct
{
	uint16 subid;
	LOCKMODE mode;
} purposes[] = {
	[LOCK_TO_REFRESH] = {1, ExclusiveLock},
	[LOCK_TO_REDEFINE] = {1, AccessExclusiveLock},
	[LOCK_TO_FOLLOW] = {2, ShareLock},
	[LOCK_TO_TRIM] = {2, ExclusiveLock},
};

bool
lock_take(Oid relid, LockPurpose purpose, int flags)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, relid, purposes[purpose].subid);
	if (LockAcquire(&tag, purposes[purpose].mode, (flags & LOCK_PAST_COMMIT) != 0,
					(flags & LOCK_NO_WAIT) != 0) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	AcceptInvalidationMessages();
	return true;
}

/* Runs in a subtransaction.  The lock must be the caller's, who could not release it otherwise. */
static void
take_refresh_lock(void *arg)
{
	const LockWait *wait = arg;
	ResourceOwner own = CurrentResourceOwner;

	CurrentResourceOwner = wait->owner;
	(void) lock_take(wait->relid, LOCK_TO_REFRESH, 0);
	CurrentResourceOwner = own;
}

/* This process stays out of the lock's queue, so no other finds a deadlock with it meanwhile. */
static bool
poll_refresh_lock(Oid relid)
{
	TimestampTz start = GetCurrentTimestamp();

	while (!lock_take(relid, LOCK_TO_REFRESH, LOCK_NO_WAIT))
	{
		if (TimestampDifferenceExceeds(start, GetCurrentTimestamp(), GIVE_WAY_MS))
			return false;
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, POLL_MS, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	return true;
}

void
lock_await_refresh(Oid relid)
{
	LockWait wait = {relid, CurrentResourceOwner};
	ErrorData *error = attempt_subtransaction(take_refresh_lock, &wait);

	if (error != NULL && (error->sqlerrcode != ERRCODE_T_R_DEADLOCK_DETECTED || !poll_refresh_lock(relid)))
		ReThrowError(error);
}

bool
lock_is_held(Oid relid, LockPurpose purpose)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, relid, purposes[purpose].subid);
	return lock_held_by_me(&tag, purposes[purpose].mode);
}

void
lock_release(Oid relid, LockPurpose purpose, int flags)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, relid, purposes[purpose].subid);
	LockRelease(&tag, purposes[purpose].mode, (flags & LOCK_PAST_COMMIT) != 0);
}
