/*
 * replica_identity.h
 *	  Give a tracked table REPLICA IDENTITY FULL, and its own identity back.
 */
#ifndef DT_SOURCE_REPLICA_IDENTITY_H
#define DT_SOURCE_REPLICA_IDENTITY_H

/* False too if the relation is gone. */
extern bool tracking_identity_is_full(Oid relid);

extern void replica_identity_restore(Oid relid, char former);

/* Call after ALTER TABLE ... REPLICA IDENTITY. */
extern void tracking_keep_identity(Oid relid);

/* A new table has copied another's replica identity.  If that was FULL only for tracking, give it the other's own. */
extern void tracking_undo_copied_identity(Oid relid, Oid original);

#endif
