/*
 * outcome.h
 *	  End a task run or a graph run: store its state, notify, and suspend a failing root.
 */
#ifndef DT_TASK_OUTCOME_H
#define DT_TASK_OUTCOME_H

#include "task/run.h"

/* Why the scheduler, and not a worker, ends a task run. */
typedef enum RunEnding
{
	ENDED_BY_TIMEOUT,
	ENDED_BY_CANCEL,
	ENDED_BY_EXIT,		/* its worker or the server stopped */
	ENDED_BY_NO_SESSION /* a worker could not connect as the task's owner */
} RunEnding;

/*
 * Store the end of a task run, and log and notify a failure.  "error" is given for RUN_FAILED and
 * RUN_CANCELLED, and is otherwise NULL.  Updates "run" too.
 */
extern void outcome_finish_task(TaskRun *run, RunState state, const ErrorData *error);

/* The same with the state and the error that go with "ending". */
extern void outcome_cut_short(TaskRun *run, RunEnding ending);

/* The state in which a graph run ends, if its TaskRuns, from graph_run_tasks(), stay as they are. */
extern RunState outcome_of_graph(List *tasks);

/*
 * Store and notify the end of a graph run whose tasks have all ended.  Suspends the root if it has
 * now failed too often in a row.
 */
extern void outcome_finish_graph(GraphRun *graph, List *tasks);

#endif
