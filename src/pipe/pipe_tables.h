/*
 * pipe_tables.h
 *	  The tables in which a pipe keeps its channels and dead letters.
 */
#ifndef DT_PIPE_PIPE_TABLES_H
#define DT_PIPE_PIPE_TABLES_H

#include "executor/tuptable.h"
#include "utils/tuplestore.h"

#include "pipe/pipe.h"

/* The name of the row in CHANNELS that keeps the counts of dropped channels, as SQL. */
#define DROPPED_CHANNELS "''"

/* Rows that go into a statement or come out of it.  They spill past work_mem. */
typedef struct Rows
{
	TupleDesc layout;
	Tuplestorestate *store;
	TupleTableSlot *slot;
} Rows;

typedef struct PipeTableStatement
{
	const char *sql;			/* CHANNELS and LETTERS in braces stand for the tables */
	const char *parameters[10]; /* $1 and so on, all of type text */
	Rows *input;				/* the relation "input", with columns c1 and so on */
	Rows *output;
} PipeTableStatement;

extern void pipe_tables_create(const Pipe *pipe);

/* Hide the dead letters behind row-level security if the target's rows are. */
extern void pipe_tables_follow_row_security(const Pipe *pipe);

/* The same for each pipe into a table that has just got row-level security. */
extern void pipe_tables_follow_target(Oid target);

/* As the pipe's owner.  Returns the number of rows that it wrote. */
extern uint64 pipe_tables_run(const Pipe *pipe, const PipeTableStatement *statement);

/* The list of types ends with InvalidOid. */
extern Rows *rows_begin(const Oid *types);
extern bool rows_next(Rows *rows);
extern char *rows_text(const Rows *rows, int column);
extern int64 rows_bigint(const Rows *rows, int column);
extern void rows_end(Rows *rows);

static inline char *
bigint_text(int64 number)
{
	return psprintf(INT64_FORMAT, number);
}

#endif
