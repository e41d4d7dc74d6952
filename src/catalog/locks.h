/*
 * locks.h
 *	  The extension's heavyweight locks.
 */
#ifndef DT_CATALOG_LOCKS_H
#define DT_CATALOG_LOCKS_H

#include "storage/lockdefs.h"

typedef enum LockPurpose
{
	/* On a dynamic table: guards its contents, status, offsets and stores. */
	LOCK_TO_REFRESH,

	/* The same lock, in a mode that a scheduled refresh gives way to. */
	LOCK_TO_REDEFINE,

	/* On a source: keeps it tracked, and its log untrimmed. */
	LOCK_TO_FOLLOW,

	/* The same lock, to trim the log or stop tracking. */
	LOCK_TO_TRIM
} LockPurpose;

/* Flags. */
#define LOCK_NO_WAIT 0x01
#define LOCK_PAST_COMMIT 0x02 /* until it is released, or an abort */

extern bool lock_take(Oid relid, LockPurpose purpose, int flags);

/*
 * Wait for LOCK_TO_REFRESH, which a scheduled refresh may hold while it waits
 * for this transaction.  That refresh gives way by itself, so a deadlock is
 * only raised if it persists.
 */
extern void lock_await_refresh(Oid relid);

extern bool lock_is_held(Oid relid, LockPurpose purpose);
extern void lock_release(Oid relid, LockPurpose purpose, int flags);

#endif
