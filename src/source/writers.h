/*
 * writers.h
 *	  Wait for a table's writers, or keep them out, at the least cost to them.
 */
#ifndef DT_SOURCE_WRITERS_H
#define DT_SOURCE_WRITERS_H

#include "nodes/pg_list.h"

/* Wait for the end of the other transactions that are now writing these tables.  No writer waits meanwhile. */
extern void writers_await(List *relids);

/* Wait for the writers of a table if any has a write that the slot came too late to decode. */
extern void writers_await_undecoded(Oid relid);

/* Take ShareRowExclusiveLock. */
extern void writers_lock_out(Oid relid);

#endif
