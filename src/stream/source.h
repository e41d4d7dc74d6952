/*
 * source.h
 *	  What a stream reads, and who may read it.
 */
#ifndef DT_STREAM_SOURCE_H
#define DT_STREAM_SOURCE_H

#include "delta/delta.h"
#include "query/session_reads.h"
#include "util/owner.h"
#include "stream/declaration.h"

/* A table whose changes a stream needs. */
typedef struct Root
{
	Oid relid;
	bool inherit;
	List *columns; /* attribute numbers */
} Root;

typedef struct Source
{
	const Stream *stream;
	TupleDesc desc;		   /* the stream's columns, without the metadata */
	List *roots;		   /* Root; for a view, one for each of plan->sources */
	DeltaPlan *plan;	   /* NULL unless it is a view */
	SessionReads *reads;   /* of a view; otherwise NULL */
	bool joins;			   /* its changes depend on rows that did not change */
	List *virtual_columns; /* of a table, whose rows and changes have NULL for them */
	uint64 fingerprint;
} Source;

/* Raises an error unless the current user could SELECT all that the stream shows. */
extern void source_check_reader(const Stream *stream);

/*
 * Lock the source and, as the stream's owner, check and plan it.  Raises an
 * error that names whatever a stream cannot follow.
 */
extern Source *source_open(const Stream *stream);

/* Become the stream's owner, with the settings under which to compute its rows. */
extern SavedIdentity source_enter_owner(const Source *source);

/* The session's values of the settings that a new stream's view reads, as DefElems. */
extern List *source_capture_settings(const Stream *stream);

/* Does it mean what it did when it had this fingerprint? */
extern bool source_is_as_before(const Source *source, uint64 fingerprint);

/* The source's rows under the active snapshot, as the current user. */
extern RowSet *source_scan(const Source *source);

/* The columns, from 1, that identify a row of it; or NIL. */
extern List *source_find_key(const Source *source);

#endif
