/*
 * graph_visit.h
 *	  Start runs of a graph, and move them on.
 */
#ifndef DT_TASK_GRAPH_VISIT_H
#define DT_TASK_GRAPH_VISIT_H

#include "task/run.h"

/* A task's run that needs only a worker. */
typedef struct ReadyRun
{
	const TaskRun *run;
	const char *warehouse;
	int64 timeout;		   /* microseconds, from its own start */
	TimestampTz graph_end; /* when its graph's time is up; or DT_NOEND */
} ReadyRun;

/* One look at a graph, for which the scheduler says what only it knows. */
typedef struct GraphVisit
{
	Oid oid;
	Task *root;		  /* NULL if it is no longer a root */
	TimestampTz tick; /* when a run fell due; or 0 */
	RunSource tick_source;

	bool (*root_is_current)(Task *root);
	bool (*worker_has)(int64 run);
	void (*cancel_in_worker)(int64 run);

	/* What came of it. */
	List *ready;				/* ReadyRun */
	bool started;				/* a run */
	bool is_open;				/* some run is not over */
	bool is_full;				/* no other may start yet */
	bool ended_without_success; /* a run has just ended without success */
	bool postponed;				/* the root was not current, so nothing started */
} GraphVisit;

/* For the scheduler, in a transaction.  A tick that finds no room is dropped. */
extern void graph_visit(GraphVisit *visit);

#endif
