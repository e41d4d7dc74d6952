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
#include "storage/lock.h"
#include "utils/inval.h"

#include "catalog/locks.h"
#include "compat.h"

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
