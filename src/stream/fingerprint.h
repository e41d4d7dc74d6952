/*
 * fingerprint.h
 *	  Tell whether a stream's view still means what it did.
 */
#ifndef DT_STREAM_FINGERPRINT_H
#define DT_STREAM_FINGERPRINT_H

#include "delta/delta.h"
#include "stream/declaration.h"

/* Digests of what a view gives in a stream's columns. */
typedef struct ViewMeaning
{
	DeltaMeaning exact; /* comparable only within one set of catalogs */
	uint64 catalogs;	/* names that set */
	uint64 outline;		/* coarser, and the same in every copy of the database */
} ViewMeaning;

/*
 * Digest the view that is a stream's source.  The caller has become the owner.  This takes
 * AccessShareLock on all that the view reads, but checks no privilege and runs none of its code.
 */
extern ViewMeaning *view_meaning(const Stream *stream);

/* The form in which a meaning is stored. */
extern uint64 view_fingerprint(const ViewMeaning *meaning);

/* Has the view the meaning that it had when it had this fingerprint? */
extern bool view_fingerprint_admits(const ViewMeaning *now, uint64 then);

/* Store a stream's present fingerprint, if the stored one still holds.  This takes LOCK_TO_REFRESH. */
extern void view_fingerprint_renew(Oid stream);

/*
 * Put the present form in place of each fingerprint that version 0.1.0 stored and that still
 * holds.  The caller has taken LOCK_TO_REFRESH on every stream.
 */
extern void view_fingerprints_update(void);

#endif
