/*
 * tracking.h
 *	  Record which relations have their changes logged.
 */
#ifndef DT_CAPTURE_TRACKING_H
#define DT_CAPTURE_TRACKING_H

#include "nodes/pg_list.h"

#include "source/publications.h"
#include "source/replica_identity.h"
#include "source/tracking_stop.h"

/* The columns of _sources. */
enum
{
	SOURCE_RELID,
	SOURCE_FORMER_IDENTITY
};

extern bool tracking_is_on(Oid relid);

/* The replica identity that a table will get back; 0 if it is not tracked. */
extern char tracking_former_identity(Oid relid);

extern void tracking_remember(Oid relid, char former_identity);

/* Those that are tracked, and those that an open transaction is starting to. */
extern List *tracking_candidates(void);

#endif
