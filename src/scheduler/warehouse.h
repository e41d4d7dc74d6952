/*
 * warehouse.h
 *	  A pool of long-lived workers, and the jobs that pass through it.
 */
#ifndef DT_SCHEDULER_WAREHOUSE_H
#define DT_SCHEDULER_WAREHOUSE_H

#include "nodes/pg_list.h"

#include "refresh/scheduled.h"

typedef enum JobKind
{
	JOB_REFRESH
} JobKind;

typedef struct Job
{
	JobKind kind;
	Oid object;
	TimestampTz due;
	TimestampTz started;
} Job;

typedef enum JobEventKind
{
	JOB_RELEASED_ANCESTORS,
	JOB_FINISHED,
	JOB_LOST /* its worker exited */
} JobEventKind;

typedef struct JobEvent
{
	JobEventKind kind;
	Job job;
	ScheduledResult result;
} JobEvent;

typedef struct Warehouse
{
	int max_workers;
	List *workers; /* private */
} Warehouse;

extern void warehouse_request_memory(void);
extern void warehouse_attach_memory(void);

/* For the scheduler.  False if no worker is to be had just now. */
extern bool warehouse_submit(Warehouse *warehouse, const Job *job);
extern bool warehouse_next_event(Warehouse *warehouse, JobEvent *event);

/*
 * Retire idle workers, at once if no work is expected, and cancel jobs that
 * block DDL.  Returns when to call again.
 */
extern TimestampTz warehouse_tend(Warehouse *warehouse, bool expects_work);

extern void warehouse_close(Warehouse *warehouse);

/* For a worker.  warehouse_take_job() exits the process once it is retired. */
extern void warehouse_join(uint64 ticket);
extern bool warehouse_take_job(Job *job);
extern void warehouse_report(JobEventKind kind, const ScheduledResult *result);
extern bool warehouse_asked_to_give_way(void);

#endif
