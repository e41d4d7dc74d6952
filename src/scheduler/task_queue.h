/*
 * task_queue.h
 *	  Runs of tasks that wait for a worker, or have one.
 */
#ifndef DT_SCHEDULER_TASK_QUEUE_H
#define DT_SCHEDULER_TASK_QUEUE_H

#include "scheduler/pool/warehouse.h"
#include "task/graph_visit.h"

extern void task_queue_add(const ReadyRun *ready);
extern bool task_queue_has(int64 run);
extern void task_queue_cancel(int64 run);

/* In each round of the fleet, call this with rising deadlines, and then with DT_NOEND. */
extern void task_queue_submit_until(TimestampTz deadline);

extern void task_queue_handle_event(const JobEvent *event);

/*
 * Enforce timeouts, and let go of the runs that are over, calling "ended" with
 * the root of each.
 */
extern void task_queue_tend(void (*ended)(Oid root));
extern TimestampTz task_queue_next_timeout(void);

/* False while the end of a run is yet to be recorded. */
extern bool task_queue_is_settled(void);

extern void task_queue_clear(void);

#endif
