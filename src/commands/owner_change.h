/*
 * owner_change.h
 *	  Keep a former owner's code from running with a new owner's privileges.
 */
#ifndef DT_COMMANDS_OWNER_CHANGE_H
#define DT_COMMANDS_OWNER_CHANGE_H

#include "nodes/pg_list.h"

/*
 * Call these before a statement that changes owners, to list the present ones.  The first lists
 * one relation, or with InvalidOid every relation that has a Definition.
 */
extern List *owner_change_relation_owners(Oid relid);
extern List *owner_change_task_owners(void);

/*
 * Call these after the statement, with those lists.  They suspend what needs its new owner's
 * consent, with a warning.
 */
extern void owner_change_follow_relation(Oid relid, List *before);
extern void owner_change_follow_tasks(List *before);

#endif
