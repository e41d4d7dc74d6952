/*
 * blocking.c
 *	  Find out whether a worker's locks keep someone's DDL waiting.
 *
 * A statement that waits for a strong lock makes all later users of that table wait behind it.  So
 * the scheduler cancels a refresh that is in such a statement's way, as PostgreSQL cancels
 * autovacuum.  It checks often enough that the statement is never the victim of a deadlock with the
 * refresh.
 */
#include "postgres.h"

#include "storage/lock.h"

#include "scheduler/pool/blocking.h"

/*
 * Is this entry of the lock table a wait by DDL?  A manual refresh is not: it waits for the object
 * lock in a weaker mode than a change of definition does, and is left to wait.
 */
static bool
is_ddl_waiting(const LockInstanceData *lock)
{
	if (lock->locktag.locktag_type == LOCKTAG_RELATION)
		return lock->waitLockMode >= ShareLock;
	return lock->locktag.locktag_type == LOCKTAG_OBJECT && lock->waitLockMode == AccessExclusiveLock;
}

/* Does the process, or one of its parallel workers, hold a lock that conflicts with the awaited one? */
static bool
is_blocked_by(const LockInstanceData *waiter, const LockData *locks, int pid)
{
	LOCKMASK conflicts = GetLockTagsMethodTable(&waiter->locktag)->conflictTab[waiter->waitLockMode];

	for (int i = 0; i < locks->nelements; i++)
	{
		const LockInstanceData *held = &locks->locks[i];

		if (held->leaderPid == pid && (held->holdMask & conflicts) != 0 &&
			memcmp(&held->locktag, &waiter->locktag, sizeof(LOCKTAG)) == 0)
			return true;
	}
	return false;
}

/*
 * Is the worker waiting for a source's writers, as it does to start tracking?  One of those writers
 * may in turn be waiting to refresh a table by hand, so such a worker gives way to every waiter.
 */
static bool
awaits_writers(const LockData *locks, int pid)
{
	for (int i = 0; i < locks->nelements; i++)
	{
		const LockInstanceData *lock = &locks->locks[i];

		if (lock->pid == pid && lock->waitLockMode != NoLock &&
			(lock->locktag.locktag_type == LOCKTAG_VIRTUALTRANSACTION || lock->waitLockMode == ShareRowExclusiveLock))
			return true;
	}
	return false;
}

bool
blocks_ddl(int pid)
{
	const LockData *locks = GetLockStatusData();
	bool yields_to_all = awaits_writers(locks, pid);

	for (int i = 0; i < locks->nelements; i++)
	{
		const LockInstanceData *waiter = &locks->locks[i];
		bool counts = yields_to_all ? waiter->waitLockMode != NoLock : is_ddl_waiting(waiter);

		if (waiter->leaderPid != pid && counts && is_blocked_by(waiter, locks, pid))
			return true;
	}
	return false;
}
