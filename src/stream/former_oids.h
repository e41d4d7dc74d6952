/*
 * former_oids.h
 *	  Keep a stream's row IDs through a restore, which gives enum values and types other OIDs.
 *
 * A row ID is a hash of the bytes of values.  An enum value is an OID, and an array or a range
 * holds the OID of a type.  So a restored stream keeps the OIDs that these had where it was
 * made, and puts them in before it hashes a value.
 *
 * Whoever writes holds LOCK_TO_REFRESH on the stream, or is creating it.
 */
#ifndef DT_STREAM_FORMER_OIDS_H
#define DT_STREAM_FORMER_OIDS_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

typedef struct FormerOids FormerOids;

/* Returns NULL if the stream has none, as one that was never restored. */
extern FormerOids *former_oids_read(Oid stream);

/* A value with the former OIDs in it.  It is good only for image_of_row(). */
extern Datum former_oids_apply(const FormerOids *oids, Oid type, Datum value);

/* For a dump: the OIDs by which the stream hashes values of these columns, as a list of C strings. */
extern List *former_oids_describe(Oid stream, TupleDesc desc);

/* Store such a list in place of what the stream had.  Types and labels that are gone are passed over. */
extern void former_oids_store(Oid stream, List *fields);

extern void former_oids_forget(Oid stream);

#endif
