/*
 * relation_callbacks.c
 *	  Share one of PostgreSQL's callbacks for the invalidation of relations.
 *
 * A process has room for ten of those, for PostgreSQL itself and all extensions together, and
 * one more ends the session.  Citus alone takes several.
 */
#include "postgres.h"

#include "util/relation_callbacks.h"

#define MAX_CALLBACKS 16

static RelcacheCallbackFunction callbacks[MAX_CALLBACKS];
static int ncallbacks;

static void
call_all(Datum arg, Oid relid)
{
	for (int i = 0; i < ncallbacks; i++)
		callbacks[i](arg, relid);
}

void
relation_callbacks_add(RelcacheCallbackFunction function)
{
	if (ncallbacks == MAX_CALLBACKS)
		elog(ERROR, "too many callbacks for the invalidation of relations");
	if (ncallbacks == 0)
		CacheRegisterRelcacheCallback(call_all, (Datum) 0);
	callbacks[ncallbacks++] = function;
}
