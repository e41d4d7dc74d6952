/*
 * srf_redirect.h
 *	  Point a query's calls of a set-returning function at a wrapper.
 */
#ifndef DT_INTERNALS_SRF_REDIRECT_H
#define DT_INTERNALS_SRF_REDIRECT_H

#include "executor/execdesc.h"
#include "fmgr.h"

/* Call between ExecutorStart() and ExecutorRun().  "wrapper" then gets each call of "function" in this query. */
extern void srf_redirect_calls(QueryDesc *query, Oid function, PGFunction wrapper);

#endif
