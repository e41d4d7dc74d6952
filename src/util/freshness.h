/*
 * freshness.h
 *	  How fresh each dynamic table is, kept in shared memory.
 */
#ifndef DT_UTIL_FRESHNESS_H
#define DT_UTIL_FRESHNESS_H

#include "datatype/timestamp.h"

#include "util/lag_trace.h"

/* Durations are in microseconds. */
typedef struct Freshness
{
	TimestampTz data_timestamp; /* 0 if unknown */
	int64 lag;					/* what it is held to; 0 while not scheduled */

	/* Measured from "since", when the lag last changed, up to "until". */
	TimestampTz since;
	TimestampTz until;
	int64 maximum_lag;
	int64 time_above_lag;

	LagTrace trace; /* goes on when the lag changes */
} Freshness;

extern void freshness_request_memory(void);
extern void freshness_attach_memory(void);

/* For the scheduler.  With no room left, a table goes without an entry. */
extern void freshness_watch(Oid relid, int64 lag, TimestampTz data_timestamp);
extern void freshness_forget(Oid relid);

/* Forget a database's tables, but for those that a function, if given, keeps.  That runs under shared_lock(). */
extern void freshness_forget_database(Oid database, bool (*is_kept)(Oid relid));

/* Note that a table's committed contents are right as of "data_timestamp". */
extern void freshness_advance(Oid relid, TimestampTz data_timestamp);

/* Measured up to now.  False if the table has no entry. */
extern bool freshness_read(Oid relid, Freshness *freshness);

#endif
