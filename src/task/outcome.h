/*
 * outcome.h
 *	  End the run of a task or a graph, with all that follows from it.
 */
#ifndef DT_TASK_OUTCOME_H
#define DT_TASK_OUTCOME_H

#include "task/run.h"

typedef enum RunEnding
{
	ENDED_BY_TIMEOUT,
	ENDED_BY_CANCEL,
	ENDED_BY_EXIT,		/* its worker or the server stopped */
	ENDED_BY_NO_SESSION /* a worker could not connect as its owner */
} RunEnding;

/* "error" may be NULL. */
extern void outcome_finish_task(TaskRun *run, RunState state, const ErrorData *error);
extern void outcome_cut_short(TaskRun *run, RunEnding ending);

/* What a graph run comes to, if its tasks stay as they are. */
extern RunState outcome_of_graph(List *tasks);
extern void outcome_finish_graph(GraphRun *graph, List *tasks);

#endif
