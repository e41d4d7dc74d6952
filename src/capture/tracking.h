/*
 * tracking.h
 *	  Record which relations have their changes logged.
 */
#ifndef DT_CAPTURE_TRACKING_H
#define DT_CAPTURE_TRACKING_H

#include "nodes/pg_list.h"

/* The columns of _sources. */
enum
{
	SOURCE_RELID,
	SOURCE_FORMER_IDENTITY
};

/*
 * Has the relation a row in _sources?  This sees all that has committed, whatever the
 * transaction's snapshot.
 */
extern bool tracking_is_on(Oid relid);

/* The replica identity that a table will get back when it is no longer tracked; 0 if it is not tracked. */
extern char tracking_former_identity(Oid relid);

/*
 * Add or replace a relation's row in _sources.  This alone does not start tracking: see
 * source/tracking_start.h.
 */
extern void tracking_remember(Oid relid, char former_identity);

/*
 * The sorted OIDs of the relations that are tracked, and of those that an open transaction
 * has begun to track.
 */
extern List *tracking_candidates(void);

#endif
