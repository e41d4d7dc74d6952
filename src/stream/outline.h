/*
 * outline.h
 *	  Digest a query so that a dump and pg_upgrade leave the digest as it is.
 */
#ifndef DT_STREAM_OUTLINE_H
#define DT_STREAM_OUTLINE_H

#include "nodes/parsenodes.h"

/* Digest a query that has been through the rewriter. */
extern uint64 outline_of_query(Query *query);

/* Digest the bodies of the functions with these OIDs, in any order. */
extern uint64 outline_of_functions(List *functions);

#endif
