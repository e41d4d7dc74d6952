/*
 * pipe_tables.h
 *	  Create and query the tables in which a pipe keeps its channels and dead letters.
 */
#ifndef DT_PIPE_PIPE_TABLES_H
#define DT_PIPE_PIPE_TABLES_H

#include "executor/tuptable.h"
#include "utils/tuplestore.h"

#include "pipe/pipe.h"

/*
 * The name, as a SQL literal, of the row in the table of channels that keeps the counts of dropped
 * channels.
 */
#define DROPPED_CHANNELS "''"

/* Rows that go into a statement or come out of it.  They spill to disk past work_mem. */
typedef struct PipeRows
{
	TupleDesc layout;
	Tuplestorestate *store;
	TupleTableSlot *slot; /* the current row, after rows_next() */
} PipeRows;

/* A SQL statement on a pipe's tables. */
typedef struct PipeTableStatement
{
	const char *sql;			/* {CHANNELS} and {LETTERS} stand for the tables; it has no other braces */
	const char *parameters[10]; /* $1 and so on, all of type text; NULL gives a null */
	PipeRows *input;			/* if not NULL, the relation "input", with columns c1 and so on */
	PipeRows *output;			/* if not NULL, receives the result */
} PipeTableStatement;

/* Create both tables of a new pipe, as the pipe's owner. */
extern void pipe_tables_create(const Pipe *pipe);

/* If the target has row-level security, enable it on the table of dead letters too. */
extern void pipe_tables_follow_row_security(const Pipe *pipe);

/*
 * Call pipe_tables_follow_row_security() for each pipe into a table that has just got row-level
 * security.  A damaged pipe gives a warning.
 */
extern void pipe_tables_follow_target(Oid target);

/* Run the statement as the pipe's owner.  Returns the number of rows that it wrote. */
extern uint64 pipe_tables_run(const Pipe *pipe, const PipeTableStatement *statement);

/* Make an empty set of rows, with columns of these types.  The array ends with InvalidOid. */
extern PipeRows *rows_begin(const Oid *types);

/* Step to the next row.  Returns false if there is none. */
extern bool rows_next(PipeRows *rows);

/* A column of the current row, counted from 0.  A null gives NULL or 0. */
extern char *rows_text(const PipeRows *rows, int column);
extern int64 rows_bigint(const PipeRows *rows, int column);

/* Free what rows_begin() made. */
extern void rows_end(PipeRows *rows);

static inline char *
bigint_text(int64 number)
{
	return psprintf(INT64_FORMAT, number);
}

#endif
