/*
 * check_query.h
 *	  Find what keeps a query from being maintained incrementally.
 */
#ifndef DT_DELTA_CHECK_QUERY_H
#define DT_DELTA_CHECK_QUERY_H

#include "delta/program.h"

typedef struct QueryCheck
{
	const char *obstacle; /* or NULL */
	bool unrepeatable;	  /* the same tables may give another result later */
} QueryCheck;

extern QueryCheck check_query_is_incremental(Query *query);
extern const char *function_obstacle(Oid function);
extern bool reads_clock(const Node *node);
extern List *aggregate_support_functions(Oid aggregate);

#endif
