/*
 * worker_budget.h
 *	  Share the server's background worker slots between databases.
 */
#ifndef DT_UTIL_WORKER_BUDGET_H
#define DT_UTIL_WORKER_BUDGET_H

#include "util/shared.h"

/* For the launcher: count the slots that other software has taken. */
extern void budget_measure(void);

/* How many processes all databases may have together.  Hold shared_lock(). */
extern int budget_limit(void);

/* How many processes a database has during its turn, apart from workers. */
extern int budget_cost_of_turn(const SharedDatabase *entry);

/*
 * Reserve a slot for a process that is about to be started.  If that returns
 * false, ask again soon: other databases make room for as long as one asks.
 */
extern bool budget_reserve(ProcessRole role, Oid database);

/* Undo a reservation, because the postmaster had no slot after all. */
extern void budget_cancel(ProcessRole role, Oid database);

/* Does another database have a better claim to the slots of this one's idle workers? */
extern bool budget_is_wanted_elsewhere(void);

#endif
