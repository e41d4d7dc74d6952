/*
 * replace.h
 *	  Give a dynamic table another query, in place.
 */
#ifndef DT_COMMANDS_REPLACE_H
#define DT_COMMANDS_REPLACE_H

#include "nodes/parsenodes.h"

/* The caller has called command_target_lock().  The queries have been analyzed. */
extern bool replace_is_same_query(Oid relid, Query *query);

/* Does the query begin with the table's columns? */
extern bool replace_keeps_columns(Oid relid, Query *query);

/* Store the query and add its further columns.  The caller then refreshes. */
extern void replace_query(Oid relid, Query *query);

#endif
