/*
 * dependencies.h
 *	  The definitions that an expression reaches indirectly, and digests of them.
 */
#ifndef DT_DELTA_DEPENDENCIES_H
#define DT_DELTA_DEPENDENCIES_H

#include "nodes/pg_list.h"

/* Both digests are zero for an expression that uses nothing which DDL can change. */
typedef struct Dependencies
{
	/* Of functions and text search objects: after a change, the same row gives other values. */
	uint64 definitions;

	/*
	 * Of what only decides whether there is an error, such as the constraints
	 * of domains, and of what is only suspected to matter.  A change is worth
	 * a rebuild, but not the pending changes of a stream.
	 */
	uint64 precautions;

	List *types;	 /* OIDs of those that are not built in */
	List *relations; /* OIDs of the relations whose definitions are in a digest */
	List *reads;	 /* OIDs of the tables and views that the bodies of functions read */
	bool reads_missing_relation;
	bool reads_clock; /* the body of a function does */
} Dependencies;

/*
 * Of a query or an expression, under the current search_path and
 * default_text_search_config.  The labels of "known_enums" are left out.
 */
extern Dependencies dependencies_find(const void *node, List *known_enums);

#endif
