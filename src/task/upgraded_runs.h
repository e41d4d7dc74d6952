/*
 * upgraded_runs.h
 *	  Give tasks their history back after pg_upgrade.
 */
#ifndef DT_TASK_UPGRADED_RUNS_H
#define DT_TASK_UPGRADED_RUNS_H

/* Call once, before the scheduler starts any run.  Runs that were open end as cancelled. */
extern void upgraded_runs_adopt(void);

#endif
