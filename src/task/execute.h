/*
 * execute.h
 *	  Run a task in a worker that has connected as its owner.
 */
#ifndef DT_TASK_EXECUTE_H
#define DT_TASK_EXECUTE_H

#include "task/run.h"

/*
 * Call it outside a transaction.  If the scheduler has "interrupted" the run,
 * an error is left for the scheduler to record.
 */
extern void task_execute(Oid task, int64 run, const char *warehouse, bool (*interrupted)(void));

/* Raises an error if no worker could connect as the role. */
extern void task_require_login(Oid owner);

/* The run that this process is executing.  Raises an error if there is none. */
extern TaskRun *task_current_run(const char *function);
extern void task_set_return_value(const char *value);

#endif
