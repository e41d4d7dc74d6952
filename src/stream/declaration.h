/*
 * declaration.h
 *	  What a user has declared about a stream.
 */
#ifndef DT_STREAM_DECLARATION_H
#define DT_STREAM_DECLARATION_H

#include "nodes/parsenodes.h"

/* metadata$action, metadata$isupdate and metadata$row_id end every stream. */
#define METADATA_COLUMNS 3

typedef enum StreamMode
{
	STREAM_STANDARD,
	STREAM_APPEND_ONLY,
	STREAM_INSERT_ONLY
} StreamMode;

typedef struct Stream
{
	Oid relid;
	Oid owner;
	int64 token; /* by which its view's function call names it */

	Oid source;
	Query *select; /* of its columns from the source, as its owner; not yet rewritten */
	List *columns; /* the source's attribute numbers, in the stream's order */
	List *key;	   /* the stream's columns, from 1, that identify a row; or NIL */

	StreamMode mode;
	bool show_initial_rows;
	bool collapse_updates;
	int64 retention; /* microseconds */
	List *settings;	 /* for owner_enter() */
} Stream;

/* NULL for a relation of any other kind, which is cheap to find out.  Lock it first. */
extern Stream *declaration_read(Oid relid);

/* The query of its view. */
extern char *declaration_query(const Stream *stream);

/* Store the rest, once the view is made. */
extern void declaration_write_options(const Stream *stream);

/* The SELECT of its columns from its source. */
extern char *declaration_source_query(const Stream *stream);

/* The call that makes it anew. */
extern char *declaration_recreating_call(const Stream *stream);

extern const char *stream_mode_name(StreamMode mode);

#endif
