/*
 * owner_change.h
 *	  Keep a former owner's code from running with a new owner's rights.
 */
#ifndef DT_COMMANDS_OWNER_CHANGE_H
#define DT_COMMANDS_OWNER_CHANGE_H

#include "nodes/pg_list.h"

/* Who owns what before a statement that changes owners.  The relation is optional. */
extern List *owner_change_relation_owners(Oid relid);
extern List *owner_change_task_owners(void);

/* After that statement, suspend what needs its new owner's consent. */
extern void owner_change_follow_relation(Oid relid, List *before);
extern void owner_change_follow_tasks(List *before);

#endif
