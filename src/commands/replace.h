/*
 * replace.h
 *	  Give a dynamic table another query, in place.
 */
#ifndef DT_COMMANDS_REPLACE_H
#define DT_COMMANDS_REPLACE_H

#include "nodes/parsenodes.h"

/*
 * For each of these, the caller has called command_target_lock(), and the query has been analyzed.
 *
 * Is the query the one that the table has already?
 */
extern bool replace_is_same_query(Oid relid, Query *query);

/* Does the query begin with the table's columns, in name, type and collation? */
extern bool replace_keeps_columns(Oid relid, Query *query);

/* Store such a query and add its further columns, under AccessExclusiveLock.  The caller then refreshes. */
extern void replace_query(Oid relid, Query *query);

#endif
