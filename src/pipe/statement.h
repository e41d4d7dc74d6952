/*
 * statement.h
 *	  An INSERT that takes its rows from a batch's records.
 */
#ifndef DT_PIPE_STATEMENT_H
#define DT_PIPE_STATEMENT_H

#include "nodes/params.h"
#include "nodes/plannodes.h"

#include "pipe/batch.h"

typedef struct Insert
{
	Batch *batch;
	Record **records; /* those that converted */
	int nrecords;

	/* While it runs, and after an error: how far it has come. */
	int next;
	int end;
	bool is_past_rows; /* on to AFTER triggers, which fire for all the rows at once */

	/* For each record, whether its last run passed over it; NULL unless it skips conflicts. */
	bool *skipped;

	/* Private. */
	uint64 processed;
	const char *sql;
	PlannedStmt *plan;
	ParamListInfo parameters;
} Insert;

/* For the records that have no rejection.  With the flag, it is ON CONFLICT DO NOTHING. */
extern Insert *statement_prepare(Batch *batch, bool skips_conflicts);

/* Insert records[first] up to records[end - 1], and count the rows that went in. */
extern int64 statement_run(Insert *insert, int first, int end);

#endif
