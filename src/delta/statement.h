/*
 * statement.h
 *	  Plan and run the engine's statements, and keep their plans.
 */
#ifndef DT_DELTA_STATEMENT_H
#define DT_DELTA_STATEMENT_H

#include "delta/program.h"

extern void statements_forget(DeltaProgram *program);

/* Let statements read a set, until unregister_ENR(). */
extern void statement_name_set(DeltaRun *run, const char *name, RowSet *set);

/* The statement returns the set's columns, and then a weight. */
extern void statement_run_sql(DeltaRun *run, const char *sql, RowSet *into);

/* The query returns the set's columns.  "name" tells it from the plan's others. */
extern void statement_run_query(DeltaRun *run, const char *name, Query *query, RowSet *into);

#endif
