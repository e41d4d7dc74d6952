/*
 * tracking.h
 *	  Record which relations have their changes logged, and stop logging them.
 */
#ifndef DT_CAPTURE_TRACKING_H
#define DT_CAPTURE_TRACKING_H

#include "nodes/pg_list.h"
#include "utils/relcache.h"

extern bool tracking_is_on(Oid relid);

/* The replica identity that a table will get back; 0 if it is not tracked. */
extern char tracking_former_identity(Oid relid);

/* False too if the relation is gone. */
extern bool tracking_identity_is_full(Oid relid);

/* Change pg_class.relreplident alone, and return what it was.  The caller has locked the table against DDL. */
extern char tracking_set_identity(Oid relid, char identity);

/* Set the replica identity and add the relation to _sources.  tracking_start.c holds the locks for it. */
extern void tracking_record(Oid relid);

typedef enum TrimOutcome
{
	TIDY_BUSY, /* a lock was taken */
	TIDY_MORE, /* it stopped at the limit */
	TIDY_DONE
} TrimOutcome;

/*
 * Trim up to "limit" batches of a relation's log, and stop tracking it if it
 * has no consumer.  Never waits.
 */
extern TrimOutcome tracking_trim(Oid relid, int limit);

/* Give every source its replica identity back, as the extension is dropped. */
extern void tracking_stop_all(Oid sources_relid);

/* Call after ALTER TABLE ... REPLICA IDENTITY. */
extern void tracking_keep_identity(Oid relid);

/* A new table has copied another's replica identity.  If that was FULL only for tracking, give it the other's own. */
extern void tracking_undo_copied_identity(Oid relid, Oid original);

/* Raises an error if a publication would now break a tracked table's updates. */
extern void tracking_check_publications(void);
extern void tracking_check_publications_under(Oid relid);

/* Has this transaction made or altered a publication? */
extern bool tracking_publications_are_uncommitted(void);

/* Those that are tracked, and those that an open transaction is starting to. */
extern List *tracking_candidates(void);

#endif
