/*
 * callees.h
 *	  Find the functions that a function whose body is a string may call.
 */
#ifndef DT_DELTA_CALLEES_H
#define DT_DELTA_CALLEES_H

#include "access/htup.h"
#include "nodes/pg_list.h"

/*
 * Return the OIDs, in ascending order, of the functions that the body in a row of pg_proc
 * may call.  Names are resolved as callees_search_path() says.  NIL for C and internal
 * functions.
 */
extern List *callees_of_text(HeapTuple function);

/*
 * Return the OIDs of all functions of that name in any of the schemas.  Every overload
 * counts, since the types of the arguments are not known.
 */
extern List *callees_named(const char *name, List *schemas);

/*
 * Return the OIDs of the schemas in the current search_path.  Unlike fetch_search_path(),
 * this never creates or returns a temporary schema.
 */
extern List *callees_visible_schemas(void);

/* The same for the search_path that a row of pg_proc runs under: its own, or else the current one. */
extern List *callees_search_path(HeapTuple function);

/* The schemas in which to look for a name: the one that its qualifier names, or "path" if that is NULL. */
extern List *callees_schemas_for(const char *qualifier, List *path);

#endif
