/*
 * older_snapshots.h
 *	  Wait until no snapshot in this database is older than a given one.
 */
#ifndef DT_UTIL_OLDER_SNAPSHOTS_H
#define DT_UTIL_OLDER_SNAPSHOTS_H

#include "utils/snapshot.h"

/*
 * Wait until every snapshot of other sessions in this database sees all that "snapshot" sees.
 * Returns false if "should_stop" returns true first.  The deadlock detector cannot see this
 * wait, so the caller should hold no lock.
 */
extern bool older_snapshots_await(Snapshot snapshot, bool (*should_stop)(void *arg), void *arg);

#endif
