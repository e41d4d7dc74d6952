/*
 * command_target.h
 *	  Find and lock the relation that a statement or an SQL function names.
 */
#ifndef DT_COMMANDS_COMMAND_TARGET_H
#define DT_COMMANDS_COMMAND_TARGET_H

#include "fmgr.h"
#include "nodes/primnodes.h"

/* The relation that the name refers to, or InvalidOid.  Takes no lock. */
extern Oid command_target_find(const RangeVar *name);

/*
 * The relation that a new one of this name would clash with, or InvalidOid.  Unlike the function
 * above, this looks only in the schema where the new one would be created.  Takes no lock.
 */
extern Oid command_target_find_conflict(const RangeVar *name);

/*
 * Lock a relation so that its Definition can be changed, and raise an error unless the current
 * user owns it.  Takes LOCK_TO_REDEFINE, which keeps out refreshes and other changes of the
 * Definition, and AccessShareLock, which keeps out DROP.  The transaction becomes the victim of
 * any deadlock.
 */
extern void command_target_lock(Oid relid);

/*
 * Lock in that way the dynamic table that an SQL function's first argument names, and return its
 * OID.  Raises an error for any other relation, and where "command" cannot write.
 */
extern Oid command_target_lock_argument(FunctionCallInfo fcinfo, const char *command);

#endif
