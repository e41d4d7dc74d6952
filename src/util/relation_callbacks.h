/*
 * relation_callbacks.h
 *	  Share one of PostgreSQL's callbacks for the invalidation of relations.
 */
#ifndef DT_UTIL_RELATION_CALLBACKS_H
#define DT_UTIL_RELATION_CALLBACKS_H

#include "utils/inval.h"

/* Like CacheRegisterRelcacheCallback(), with no argument for the function.  Call it once for each. */
extern void relation_callbacks_add(RelcacheCallbackFunction function);

#endif
