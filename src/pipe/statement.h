/*
 * statement.h
 *	  An INSERT that takes its rows from a batch's records.
 */
#ifndef DT_PIPE_STATEMENT_H
#define DT_PIPE_STATEMENT_H

#include "nodes/params.h"
#include "nodes/plannodes.h"

#include "pipe/batch.h"

/* A planned INSERT, which can be run for any range of its records. */
typedef struct BatchInsert
{
	PipeBatch *batch;
	PipeRecord **records; /* those that had no rejection when it was prepared */
	int nrecords;

	/* How far the current or last run has come.  An error leaves these as they were. */
	int next; /* the index of the next record to feed */
	int end;
	bool is_past_rows; /* all rows are fed, so an error comes from AFTER triggers, which fire for all at once */

	/* For each record, whether its last run inserted no row.  NULL unless the INSERT skips conflicts. */
	bool *skipped;

	/* Private to statement.c. */
	uint64 processed; /* the executor's count of rows when the last record was fed */
	const char *sql;
	PlannedStmt *plan;
	ParamListInfo parameters;
} BatchInsert;

/*
 * Plan an INSERT of the batch's converted records that have no rejection.  If there are none, it
 * has no plan and must not be run.  "skips_conflicts" adds ON CONFLICT DO NOTHING.
 */
extern BatchInsert *statement_prepare(PipeBatch *batch, bool skips_conflicts);

/*
 * Insert records[first] to records[end - 1] as one statement, as the current user and with the
 * snapshot that a new statement would get.  Returns the number of rows that went in.
 */
extern int64 statement_run(BatchInsert *insert, int first, int end);

#endif
