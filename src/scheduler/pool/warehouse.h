/*
 * warehouse.h
 *	  A pool of long-lived workers, and the jobs that pass through it.
 */
#ifndef DT_SCHEDULER_POOL_WAREHOUSE_H
#define DT_SCHEDULER_POOL_WAREHOUSE_H

#include "nodes/pg_list.h"

#include "refresh/scheduled.h"
#include "util/process.h"

typedef enum JobKind
{
	JOB_REFRESH,
	JOB_TASK,
	JOB_WEBHOOKS
} JobKind;

typedef struct Job
{
	JobKind kind;
	Oid object;
	TimestampTz due;
	TimestampTz started;
	char warehouse[NAMEDATALEN];

	/* For a task, whose worker must have connected as this user, at this version. */
	int64 run;
	Oid user;
	uint64 session_version;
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
	int64 cpu;			  /* microseconds */
	bool never_connected; /* its worker exited before it could take a job */
} JobEvent;

typedef struct Warehouse
{
	char name[NAMEDATALEN];
	int declared_size; /* 0 if it follows the setting */
	bool is_dropped;
	List *workers;	   /* private */
	Supervised hiring; /* for the pause after workers that failed at their start */

	/* Of the latest round. */
	int queued;
	bool lacks_slot;
	TimestampTz lacks_slot_since;
} Warehouse;

typedef struct WarehouseLoad
{
	int workers;
	int busy;
	int queued;
	bool lacks_slot;
} WarehouseLoad;

extern void warehouse_request_memory(void);
extern void warehouse_attach_memory(void);

extern int warehouse_size(const Warehouse *warehouse);
extern WarehouseLoad warehouse_load(const Warehouse *warehouse);
extern bool warehouse_has_room(const Warehouse *warehouse);

/* For the scheduler, if it has room.  False if no worker can be started. */
extern bool warehouse_submit(Warehouse *warehouse, const Job *job);
extern bool warehouse_next_event(Warehouse *warehouse, JobEvent *event);

/*
 * Retire idle workers, at once if no work is expected, and cancel jobs that
 * block DDL.  Returns when to call again.
 */
extern TimestampTz warehouse_tend(Warehouse *warehouse, bool expects_work);

/* If it has that run of a task, cancel it.  A worker that goes on is ended. */
extern void warehouse_interrupt(Warehouse *warehouse, int64 run);

/* The table that the job for "target" has come to; or InvalidOid. */
extern Oid warehouse_refreshing(const Warehouse *warehouse, Oid target);

extern void warehouse_close(Warehouse *warehouse);

/* For a worker.  warehouse_take_job() exits the process once it is retired. */
extern void warehouse_join(uint64 ticket);
extern bool warehouse_take_job(Job *job);
extern void warehouse_report(JobEventKind kind, const ScheduledResult *result);
extern void warehouse_report_table(Oid relid);
extern bool warehouse_was_interrupted(void);

#endif
