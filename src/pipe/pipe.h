/*
 * pipe.h
 *	  Store the definition of a pipe, and check who may use the pipe.
 */
#ifndef DT_PIPE_PIPE_H
#define DT_PIPE_PIPE_H

#include "fmgr.h"

/* The two tables that each pipe has; see pipe_tables.c. */
typedef enum PipeTable
{
	PIPE_CHANNELS,
	PIPE_LETTERS,
	PIPE_TABLES /* how many there are */
} PipeTable;

typedef struct Pipe
{
	Oid oid; /* of the pipe's function */
	Oid owner;
	Oid schema;
	const char *name;
	Oid target;
	bool aborts;			   /* a bad row rejects its whole batch */
	const char *record_column; /* takes each record whole; NULL if fields go to columns by name */
} Pipe;

/* Register the provider of pipes' security labels.  Called when the library is loaded. */
extern void pipe_register_provider(void);

/* The pipe whose function has this OID, or NULL if there is none.  It may be dropped at any moment. */
extern Pipe *pipe_read_unlocked(Oid oid);

/*
 * Like pipe_read_unlocked(), but these take AccessShareLock on the pipe's function until the end
 * of the transaction, so that the pipe cannot be dropped or replaced.
 */
extern Pipe *pipe_read(Oid oid);
extern Pipe *pipe_read_in(Oid schema, const char *name);

/* Like pipe_read(), for the pipe that the first argument of a SQL function names. */
extern Pipe *pipe_find(FunctionCallInfo fcinfo, bool missing_ok);

/*
 * Like pipe_find(), but raises an error unless the transaction can write and the current user may
 * load through the pipe.  Also takes RowExclusiveLock on the target.  "command" is for messages.
 */
extern Pipe *pipe_find_to_load(FunctionCallInfo fcinfo, const char *command);

/* The OIDs of all functions that have a pipe's label. */
extern List *pipe_functions(void);

/* Has the current user the privileges of the pipe's owner? */
extern bool pipe_is_own(const Pipe *pipe);

/*
 * May the current user load?  That takes INSERT on the target, EXECUTE on the pipe, and USAGE on
 * their schemas.
 */
extern bool pipe_is_usable(const Pipe *pipe);
extern void pipe_require_owner(const Pipe *pipe);

/*
 * Create the pipe's function, or replace it if pipe->oid is valid, and set pipe->oid.  A NULL
 * comment removes the old one.  Raises an error if the current user could not load through the
 * pipe.
 */
extern void pipe_write(Pipe *pipe, const char *comment);

/* Drop the pipe's function, and with it the pipe's two tables. */
extern void pipe_drop(const Pipe *pipe);

/* The name of one of the pipe's tables, qualified and quoted. */
extern char *pipe_table_name(const Pipe *pipe, PipeTable table);

/* The OID of one of the pipe's tables, unlocked.  Raises an error if it is missing or has another owner. */
extern Oid pipe_table(const Pipe *pipe, PipeTable table);

/* Label a new table of the pipe, so that it is dropped with the pipe and stays out of publications. */
extern void pipe_label_table(const Pipe *pipe, PipeTable table);

#endif
