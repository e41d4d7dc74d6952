/*
 * state.h
 *	  The relations that hold a dynamic table's operator state.
 *
 * They are derived, so they are neither dumped nor published, and only the
 * dynamic table's owner may read them.  Callers hold the refresh lock, and
 * may be running as that owner in a security-restricted operation.
 */
#ifndef DT_REFRESH_STATE_H
#define DT_REFRESH_STATE_H

#include "delta/delta.h"

extern Oid state_create(Oid table, const DeltaStateSpec *spec);

/* Index a store that has just been filled, and gather its statistics. */
extern void state_index(const DeltaStateSpec *spec, Oid store);

/* For a refresh: this may gather statistics.  Raises ERRCODE_DATA_CORRUPTED if the store is missing. */
extern Oid state_find(Oid table, int number);

/*
 * Drop every store of a table, which may itself be gone.  Not for use while a
 * DROP is under way: that may have a store's column further down its list.
 */
extern void state_drop_all(Oid table);

/* Drop a table's stores if its owner has changed.  Needs no lock if not. */
extern void state_follow_owner(Oid table);

/* The table that a store belongs to; InvalidOid for any other relation. */
extern Oid state_owner_of(Oid relid);

extern int64 state_bytes(Oid table);

#endif
