/*
 * declaration.h
 *	  What a user has declared about a stream.
 */
#ifndef DT_STREAM_DECLARATION_H
#define DT_STREAM_DECLARATION_H

#include "nodes/parsenodes.h"

/* The last two modes differ only in name: both show inserted rows and nothing else. */
typedef enum StreamMode
{
	STREAM_STANDARD,
	STREAM_APPEND_ONLY,
	STREAM_INSERT_ONLY
} StreamMode;

/* A stream's declaration, as read from its view and its label. */
typedef struct Stream
{
	Oid relid;
	Oid owner;
	int64 token; /* the argument of _stream_rows(); new each time that the stream is replaced */

	Oid source;	   /* a table or a view */
	Query *select; /* selects the stream's columns from the source; not yet rewritten */
	List *columns; /* the source's attribute numbers, in the stream's order */
	List *key;	   /* positions in the stream, from 1, of the columns that identify a row; or NIL */

	/*
	 * Those positions of the key whose equal values get one row ID.  This is stored, so that IDs
	 * stay as they are: it is NIL in a stream of version 0.1.0.
	 */
	List *folded_key;

	StreamMode mode;
	bool every_change;
	bool show_initial_rows;
	bool collapse_updates;
	int64 retention; /* microseconds */
	List *settings;	 /* DefElems, for owner_enter() */
} Stream;

/*
 * Read a stream's declaration.  Returns NULL for any other relation, which is cheap to
 * find out.  The caller should have locked the relation, as this does not.
 */
extern Stream *declaration_read(Oid relid);

/*
 * How many columns follow the source's: metadata$action, metadata$isupdate and metadata$row_id, and
 * with every_change also metadata$commit_time and metadata$sequence.
 */
extern int declaration_metadata_columns(const Stream *stream);

/* The text of the query for a new stream's view. */
extern char *declaration_query(const Stream *stream);

/* Store the options and settings in the label of the stream's view, which must exist. */
extern void declaration_write_options(const Stream *stream);

/* The text of a SELECT of the stream's columns from its source. */
extern char *declaration_source_query(const Stream *stream);

/* The text of the create_stream() call that replaces the stream, for hints. */
extern char *declaration_recreating_call(const Stream *stream);

/* The mode's name in the label and in the view dynamic_tables.streams. */
extern const char *stream_mode_name(StreamMode mode);

#endif
