/*
 * pipe.h
 *	  What users have declared about a pipe, and who may use it.
 */
#ifndef DT_PIPE_PIPE_H
#define DT_PIPE_PIPE_H

#include "fmgr.h"

typedef enum PipeTable
{
	PIPE_CHANNELS,
	PIPE_LETTERS,
	PIPE_TABLES
} PipeTable;

typedef struct Pipe
{
	Oid oid;
	Oid owner;
	Oid schema;
	const char *name;
	Oid target;
	bool aborts;			   /* a bad row rejects its whole batch */
	const char *record_column; /* NULL if fields go to columns by name */
} Pipe;

extern void pipe_register_provider(void);

/* NULL if there is none.  All but the first lock it against being dropped. */
extern Pipe *pipe_read_unlocked(Oid oid);
extern Pipe *pipe_read(Oid oid);
extern Pipe *pipe_read_in(Oid schema, const char *name);
extern Pipe *pipe_find(FunctionCallInfo fcinfo, bool missing_ok);

/* The pipe that the first argument names, if the current user may load through it. */
extern Pipe *pipe_find_to_load(FunctionCallInfo fcinfo, const char *command);

/* The OIDs of all functions that have a pipe's label. */
extern List *pipe_functions(void);

extern bool pipe_is_own(const Pipe *pipe);
extern bool pipe_is_usable(const Pipe *pipe);
extern void pipe_require_owner(const Pipe *pipe);

/* Store the definition, and set its OID. */
extern void pipe_write(Pipe *pipe, const char *comment);
extern void pipe_drop(const Pipe *pipe);

/* The name of one of its tables, qualified and quoted. */
extern char *pipe_table_name(const Pipe *pipe, PipeTable table);

/* Raises an error unless that table is there, and has the pipe's owner. */
extern Oid pipe_table(const Pipe *pipe, PipeTable table);

/* Have that table go when the pipe does. */
extern void pipe_adopt_table(const Pipe *pipe, PipeTable table);

#endif
