/*
 * tracking.h
 *	  Start and stop logging a relation's changes.
 */
#ifndef DT_CAPTURE_TRACKING_H
#define DT_CAPTURE_TRACKING_H

#include "nodes/pg_list.h"
#include "utils/relcache.h"

extern bool tracking_is_on(Oid relid);

/* The replica identity that a table will get back; 0 if it is not tracked. */
extern char tracking_former_identity(Oid relid);

/*
 * See that every change that a later snapshot misses will be logged.  The
 * caller has checked privileges, and holds LOCK_TO_FOLLOW on each.
 */
extern void tracking_start(List *relids);

/* The scheduler's part of that, while the caller keeps writers out. */
extern void tracking_record(Oid relid);

typedef enum TidyOutcome
{
	TIDY_BUSY, /* a lock was taken */
	TIDY_MORE, /* it stopped at the limit */
	TIDY_DONE
} TidyOutcome;

/*
 * Trim up to "limit" batches of a relation's log, and stop tracking it if it
 * has no consumer.  Never waits.
 */
extern TidyOutcome tracking_tidy(Oid relid, int limit);

/* Give every source its replica identity back, as the extension is dropped. */
extern void tracking_stop_all(Oid sources_relid);

/* Call after ALTER TABLE ... REPLICA IDENTITY. */
extern void tracking_keep_identity(Oid relid);

/* Raises an error if a publication would now break a tracked table's updates. */
extern void tracking_check_publications(void);
extern void tracking_check_publications_under(Oid relid);

/* Those that are tracked, and those that an open transaction is starting to. */
extern List *tracking_candidates(void);

#endif
