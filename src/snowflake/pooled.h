/*
 * pooled.h
 *	  Keep a transaction open while dtctl runs a script behind a pooler.
 */
#ifndef DT_SNOWFLAKE_POOLED_H
#define DT_SNOWFLAKE_POOLED_H

#include "snowflake/syntax/token.h"

typedef struct PooledRun PooledRun;

/* Its first query is a commit, by which dtctl knows that the server takes part. */
extern PooledRun *pooled_run_begin(void);

/* The query that commits the last statement, or NULL if none is due. */
extern const char *pooled_run_commit(PooledRun *run);

/* The query to send for "sql", which is the translation of "source", or NULL at the script's end. */
extern const char *pooled_run_statement(PooledRun *run, Span source, const char *sql);

#endif
