/*
 * source.h
 *	  Check and plan a stream's source, and check who may read it.
 */
#ifndef DT_STREAM_SOURCE_H
#define DT_STREAM_SOURCE_H

#include "delta/delta.h"
#include "query/session_reads.h"
#include "stream/fingerprint.h"
#include "util/owner.h"

/* A table whose changes a stream needs. */
typedef struct StreamRoot
{
	Oid relid;
	bool inherit;  /* with its descendants? */
	List *columns; /* the attribute numbers that are read */
} StreamRoot;

/* A stream's source, checked and ready to be read. */
typedef struct StreamSource
{
	const Stream *stream;
	TupleDesc desc;		   /* the stream's columns, without the metadata */
	List *roots;		   /* StreamRoots; for a view, one for each of plan->sources, in that order */
	DeltaPlan *plan;	   /* NULL unless the source is a view */
	ViewMeaning *meaning;  /* likewise */
	SessionReads *reads;   /* what a view reads of the session; NULL for a table */
	bool joins;			   /* the view's changes also depend on rows that did not change */
	List *virtual_columns; /* of a table: see virtual_expressions() */
	uint64 fingerprint;	   /* a hash of what the source means: see stream_source_is_unchanged() */
} StreamSource;

/* Raises an error unless the current user could SELECT all that the stream shows. */
extern void stream_source_check_reader(const Stream *stream);

/*
 * Take AccessShareLock on the source, check it against the privileges of the stream's
 * owner, and plan it if it is a view.  Raises an error that names whatever a stream cannot
 * follow.
 */
extern StreamSource *stream_source_open(const Stream *stream);

/*
 * Become the stream's owner, with the settings under which its rows are computed.  Pass
 * the result to owner_leave().
 */
extern SavedIdentity stream_source_enter_owner(const StreamSource *source);

/* For a new stream on a view: the session's values of the settings that the view reads, as DefElems. */
extern List *stream_source_read_settings(const Stream *stream);

/* The fingerprint of a source that is not a view.  This checks nothing, and takes no lock. */
extern uint64 stream_table_fingerprint(const Stream *stream);

/* Does the source still mean what it did when it had this fingerprint? */
extern bool stream_source_is_unchanged(const StreamSource *source, uint64 fingerprint);

/* All the source's rows under the active snapshot.  The caller has become the stream's owner. */
extern RowSet *stream_source_scan(const StreamSource *source);

/*
 * Choose the columns that identify a row of the source.  Returns their positions in the
 * stream, from 1, or NIL.
 */
extern List *stream_source_find_key(const StreamSource *source);

#endif
