/*
 * method.h
 *	  Choose how to refresh one dynamic table, and what to try next after an error.
 */
#ifndef DT_REFRESH_METHOD_H
#define DT_REFRESH_METHOD_H

#include "utils/relcache.h"

#include "refresh/table.h"

typedef enum Method
{
	METHOD_UNDECIDED,
	METHOD_NOTHING,
	METHOD_CHANGES,	 /* apply the sources' changes */
	METHOD_REBUILD,	 /* compute it all, and make the stores anew */
	METHOD_RECOMPUTE /* run the query as it is */
} Method;

typedef struct RefreshAttempt
{
	Refresh *refresh;
	const Instant *instant;
	Method method;
	bool met_relative_time; /* the query converts text such as "now", so the result moves with the clock */

	/* Begun afresh by each attempt. */
	Relation table;
	TableStatus status;
} RefreshAttempt;

extern void method_choose(RefreshAttempt *run, const InputsSummary *survey, const DeltaHost *host);
extern bool method_fall_back(RefreshAttempt *run, const ErrorData *error, bool is_first);
extern bool method_finds_unknown_rows(const RefreshAttempt *run);
extern bool method_suspects_relative_time(const Refresh *refresh);

#endif
