/*
 * relreplident.h
 *	  Change a table's replica identity without locking out its readers and writers.
 */
#ifndef DT_INTERNALS_RELREPLIDENT_H
#define DT_INTERNALS_RELREPLIDENT_H

/*
 * Set a table's replica identity, a REPLICA_IDENTITY_* value, and return the former one.
 * The caller has locked the table against DDL.  The next catalog lookup sees the change.
 */
extern char relreplident_set(Oid relid, char identity);

#endif
