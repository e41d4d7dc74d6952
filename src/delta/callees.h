/*
 * callees.h
 *	  Find the functions that a function whose body is a string may call.
 */
#ifndef DT_DELTA_CALLEES_H
#define DT_DELTA_CALLEES_H

#include "access/htup.h"
#include "nodes/pg_list.h"

/* OIDs in ascending order, for a row of pg_proc that would run under the current search_path. */
extern List *callees_of_text(HeapTuple function);

/* OIDs of the functions of that name in any of the schemas. */
extern List *callees_named(const char *name, List *schemas);

/* OIDs of the schemas in the current search_path, and in the one that a row of pg_proc would run under. */
extern List *callees_visible_schemas(void);
extern List *callees_search_path(HeapTuple function);

#endif
