/*
 * pooled.h
 *	  Keep a transaction open while dtctl runs a script behind a pooler.
 */
#ifndef DT_SNOWFLAKE_POOLED_H
#define DT_SNOWFLAKE_POOLED_H

#include "snowflake/syntax/token.h"

typedef struct PooledRun PooledRun;

/* Begin a run.  Its first query is a commit, by which dtctl knows that the server supports poolers. */
extern PooledRun *pooled_run_begin(void);

/*
 * The query that commits the last statement, or NULL if none is due.  Call this before
 * pooled_run_statement().
 */
extern const char *pooled_run_commit(PooledRun *run);

/*
 * The query to send for "sql", the unmarked translation of "source".  Both "sql" and the result
 * are NULL at the end.
 */
extern const char *pooled_run_statement(PooledRun *run, TokenSpan source, const char *sql);

#endif
