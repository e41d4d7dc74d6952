/*
 * execute.h
 *	  Run a task in a worker that has connected as the task's owner.
 */
#ifndef DT_TASK_EXECUTE_H
#define DT_TASK_EXECUTE_H

#include "task/run.h"

/*
 * Execute a stored run of a task, and record its outcome.  Call this outside a transaction, in a
 * worker that has connected as the run's owner.  Does nothing if the run is no longer scheduled.
 * Catches all errors.  If "interrupted" says that the scheduler has cancelled the run, the
 * scheduler records that.
 */
extern void task_execute(Oid task, int64 run, const char *warehouse, bool (*interrupted)(void));

/* Raises an error if no worker could connect as the role, because it lacks LOGIN. */
extern void task_require_login(Oid owner);

/* The run that this process is executing.  If there is none, raises an error that names the SQL function. */
extern TaskRun *task_current_run(const char *function);

/*
 * Keep a copy of the current run's return value, which may be NULL.  It is stored only if the run
 * does not fail.
 */
extern void task_set_return_value(const char *value);

#endif
