/*
 * pool_manager.h
 *	  All the warehouses of the scheduler's database.
 */
#ifndef DT_SCHEDULER_POOL_POOL_MANAGER_H
#define DT_SCHEDULER_POOL_POOL_MANAGER_H

#include "scheduler/pool/warehouse.h"

/* The pool that delivers webhooks.  No user's warehouse can have this name. */
#define WEBHOOK_WAREHOUSE ""

/*
 * Begin a round, in which jobs are offered in the order of their deadlines.
 * Reads the catalog if warehouses have changed.
 */
extern void pool_manager_begin_round(void);

/* The default warehouse stands in for one that is gone. */
extern Warehouse *pool_manager_find(const char *name);

/* Both return false, and count a job as queued, if it cannot start now. */
extern bool pool_manager_has_room(Warehouse *warehouse);
extern bool pool_manager_submit(Warehouse *warehouse, Job *job);

/* Returns when to begin the next. */
extern TimestampTz pool_manager_end_round(bool expects_work);

/* Of all warehouses together, as of the latest round. */
extern WarehouseLoad pool_manager_load(void);

extern bool pool_manager_next_event(JobEvent *event);

/* Cancel a task's run, and end its worker if that is not enough. */
extern void pool_manager_interrupt(int64 run);

/* What warehouse_refreshing() says, of whichever warehouse has the job. */
extern Oid pool_manager_refreshing(Oid target);

extern void pool_manager_close(void);

#endif
