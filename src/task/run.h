/*
 * run.h
 *	  The stored runs of graphs and of their tasks, and requests for them.
 */
#ifndef DT_TASK_RUN_H
#define DT_TASK_RUN_H

#include "catalog/private_table.h"
#include "task/task.h"

/* The numbers of these enums are stored. */
typedef enum RunState
{
	/* A task in one of these three has no history. */
	RUN_WAITING,
	RUN_BLOCKED,
	RUN_PASSED_OVER,

	RUN_SCHEDULED,
	RUN_EXECUTING,
	RUN_SUCCEEDED,
	RUN_FAILED,
	RUN_FAILED_AND_SUSPENDED,
	RUN_CANCELLED,
	RUN_SKIPPED
} RunState;

typedef enum RunSource
{
	FROM_SCHEDULE,
	FROM_TRIGGER,
	FROM_EXECUTE_TASK,
	FROM_MANUAL_RETRY,
	FROM_AUTOMATIC_RETRY
} RunSource;

typedef enum RequestKind
{
	REQUEST_EXECUTE,
	REQUEST_RETRY,
	REQUEST_CANCEL
} RequestKind;

/* Times are 0 until they are known. */
typedef struct GraphRun
{
	Oid root;
	int64 id;
	RunState state;
	RunSource source; /* of its latest attempt */
	int attempt;
	TimestampTz scheduled_time;
	TimestampTz end_time;
	int64 version;
	bool counts; /* as a failure, towards suspending the root */
} GraphRun;

/* One attempt at one task, with the definition that its graph run began with. */
typedef struct TaskRun
{
	Oid root;
	int64 graph_run;
	Oid task;
	int64 id;
	int attempt;
	RunState state;
	RunSource source;
	TimestampTz scheduled_time;
	TimestampTz start_time;
	TimestampTz end_time;
	int error_code;
	const char *message;
	const char *return_value;

	Oid owner;
	const char *name;
	const char *schema_name;
	const char *root_name;
	const char *label;
	List *parents; /* OIDs */
	bool is_finalizer;
	bool is_suspended;
} TaskRun;

typedef struct Request
{
	Oid root;
	int64 id;
	RequestKind kind;
	Oid task;		 /* to cancel */
	int64 graph_run; /* to start or retry */
	TimestampTz time;
	TransactionId xid;
	Oid owner; /* the task's, when it was asked to start */
} Request;

extern const char *run_state_name(RunState state);
extern const char *run_source_name(RunSource source);
extern bool run_is_active(RunState state);
extern bool run_has_failed(RunState state);

/* These two add the run if it is new. */
extern void graph_run_write(const GraphRun *run);
extern void task_run_write(const TaskRun *run);

/* NULL if there is none. */
extern GraphRun *graph_run_read(Oid root, int64 id);
extern TaskRun *task_run_read(Oid task, int64 id);

/* Newest first, of one root or task or of each in turn. */
extern PrivateScan *graph_run_scan(Oid root);
extern GraphRun *graph_run_next(PrivateScan *scan);
extern PrivateScan *task_run_scan(Oid task);
extern TaskRun *task_run_of(const PrivateRow *row);

extern List *graph_runs_open(Oid root);

/* The latest attempt at each task, the root's first.  The snapshot may be NULL. */
extern List *graph_run_tasks(Oid root, int64 id, Snapshot snapshot);

extern bool run_has_expired(TimestampTz end_time);

/* Delete what is past retention.  Only for the scheduler. */
extern void graph_runs_trim(Oid root);

/* Fills in all but its root, kind, task, owner and any graph run to retry. */
extern void request_add(Request *request);
extern List *request_list(Oid root, Snapshot snapshot);
extern void request_delete(const Request *request);

#endif
