/*
 * command_target.c
 *	  Find and lock the relation that a statement or an SQL function names.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "catalog/access.h"
#include "catalog/locks.h"
#include "commands/command_target.h"
#include "internals/deadlock_check.h"
#include "refresh/manual.h"
#include "util/arguments.h"

Oid
command_target_find(const RangeVar *name)
{
	return RangeVarGetRelid(name, NoLock, true);
}

Oid
command_target_find_conflict(const RangeVar *name)
{
	return get_relname_relid(name->relname, RangeVarGetCreationNamespace(name));
}

void
command_target_lock(Oid relid)
{
	access_require_owner(relid);
	deadlock_become_victim();
	lock_take(relid, LOCK_TO_REDEFINE, 0);
	LockRelationOid(relid, AccessShareLock);

	/* During the wait, the relation may have been dropped or have got another owner. */
	access_require_owner(relid);
}

Oid
command_target_lock_argument(FunctionCallInfo fcinfo, const char *command)
{
	Oid relid = access_find_table(argument_name(fcinfo, 0), false);

	manual_require_writable(command);
	command_target_lock(relid);
	access_require_dynamic(relid);
	return relid;
}
