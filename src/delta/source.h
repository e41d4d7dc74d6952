/*
 * source.h
 *	  The tables that a query reads, and which of their columns.
 *
 * "sources" is a list of DeltaSource, with one entry for each pair of relid and inherit.
 */
#ifndef DT_DELTA_SOURCE_H
#define DT_DELTA_SOURCE_H

#include "delta/program.h"

/*
 * Is the node a range table entry for a relation whose rows the query reads?  The rewriter
 * also leaves entries for views, only to have their privileges checked, and those do not
 * count.
 */
extern bool is_table_reference(const Node *node);

/* Return the position of a source in the list, or -1 if it is not there. */
extern int source_index(List *sources, Oid relid, bool inherit);

/* Add a source, or add these attribute numbers to its entry if it has one. */
extern void source_add(List **sources, Oid relid, bool inherit, const Bitmapset *attnos);

/*
 * Add each table that a query reads at any level, if the host can supply its changes.
 * Returns whether the query also reads a relation for which the host cannot.
 */
extern bool sources_add_query(DeltaProgram *program, List **sources, Query *query);

/* Fill in each source's "desc", once its columns are final. */
extern void sources_describe(List *sources);

/* Does the query read the source's relation, at any level? */
extern bool query_reads_source(Query *query, const DeltaSource *source);

#endif
