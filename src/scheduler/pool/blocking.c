/*
 * blocking.c
 *	  Notice when a worker's locks hold up someone's DDL.
 *
 * A statement that waits for a strong lock makes all later users of that table
 * wait behind it.  So a scheduled refresh gives way, as autovacuum does, and
 * soon enough that the statement is never the victim of a deadlock with it.
 */
#include "postgres.h"

#include "storage/lock.h"

#include "scheduler/pool/blocking.h"

/* A manual refresh, which waits for a weaker object lock, just takes its turn. */
static bool
is_ddl_waiting(const LockInstanceData *lock)
{
	if (lock->locktag.locktag_type == LOCKTAG_RELATION)
		return lock->waitLockMode >= ShareLock;
	return lock->locktag.locktag_type == LOCKTAG_OBJECT && lock->waitLockMode == AccessExclusiveLock;
}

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

/* What starts tracking waits for writers, and one of them may be after a manual refresh. */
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
