/*
 * upgraded_runs.h
 *	  Give tasks their history back after pg_upgrade.
 */
#ifndef DT_TASK_UPGRADED_RUNS_H
#define DT_TASK_UPGRADED_RUNS_H

/*
 * Store all runs again under their tasks' new OIDs.  Runs that were open end as cancelled, and
 * those of tasks that are gone are deleted.  Call this once, in a transaction, before the scheduler
 * starts any run.
 */
extern void upgraded_runs_adopt(void);

#endif
