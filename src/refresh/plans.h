/*
 * plans.h
 *	  Get a dynamic table's plan from the engine, and keep it for next time.
 */
#ifndef DT_REFRESH_PLANS_H
#define DT_REFRESH_PLANS_H

#include "utils/relcache.h"

#include "catalog/definition.h"
#include "delta/delta.h"
#include "util/owner.h"

/*
 * Locks what the query reads, and checks the owner's privileges on it.  The
 * caller has become the owner.  The plan lasts until the next call for this
 * table, or the next sweep.  "fingerprint" covers the plan and all around it.
 */
extern DeltaPlan *plans_get(Relation table, const Definition *definition, uint64 *fingerprint);

/* Become the owner, with the settings under which to run the plan that plans_get() gave. */
extern SavedIdentity plans_enter_owner(Oid owner, const Definition *definition);

/* A materialized view's query, with its views and the current user's policies put in. */
extern Query *plans_rewritten_query(Relation table);

/* The qualified names, as Strings, of the sources whose row policies filter a materialized view's query. */
extern List *plans_sources_under_policy(Oid relid);

/* Free those that are out of date, and the least used of too many. */
extern void plans_sweep(void);

/* Why a table's changes, or its descendants', cannot be captured, as a phrase; or NULL. */
extern const char *plans_capture_obstacle(Oid relid, bool inherit);

#endif
