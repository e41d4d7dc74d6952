/*
 * source.h
 *	  The tables that a query reads, and which of their columns.
 */
#ifndef DT_DELTA_SOURCE_H
#define DT_DELTA_SOURCE_H

#include "delta/program.h"

extern bool is_table_reference(const Node *node);
extern int source_index(List *sources, Oid relid, bool inherit);
extern void source_add(List **sources, Oid relid, bool inherit, const Bitmapset *attnos);
extern bool sources_add_query(DeltaProgram *program, List **sources, Query *query);
extern void sources_describe(List *sources);
extern bool query_reads_source(Query *query, const DeltaSource *source);

#endif
