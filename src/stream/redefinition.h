/*
 * redefinition.h
 *	  Find out which streams a statement redefines.
 */
#ifndef DT_STREAM_REDEFINITION_H
#define DT_STREAM_REDEFINITION_H

#include "stream/source.h"

/* What a stream's source depends on, as pg_depend has it. */
typedef struct StreamReach
{
	Oid stream;
	bool is_on_view;
	List *relations;   /* OIDs of the source, and of all the views and tables under it */
	bool uses_objects; /* one of those views names a function, an operator or a type that is not built in */
} StreamReach;

/* The definition of a stream on a view, at one moment. */
typedef struct ViewState
{
	Oid stream;
	ViewMeaning *meaning; /* NULL if the stream is gone or marked as stale */
	bool can_follow;	  /* the view can be planned for the stream; only then are the next fields set */
	bool is_admitted;	  /* the stored fingerprint holds */
	bool joins;
	List *roots; /* StreamRoots */
} ViewState;

/* A StreamReach for each stream, in the order of their OIDs.  This locks no relation. */
extern List *redefinition_reaches(void);

/* Look at a stream's view, as the stream's owner.  The locks that this takes are released again. */
extern ViewState *redefinition_look(Oid stream);

/* Does a stream need a migration between these two states? */
extern bool redefinition_is_between(const ViewState *before, const ViewState *after);

#endif
