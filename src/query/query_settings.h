/*
 * query_settings.h
 *	  Make what a query reads of its session the same in every session.
 */
#ifndef DT_QUERY_QUERY_SETTINGS_H
#define DT_QUERY_QUERY_SETTINGS_H

#include "query/session_reads.h"

/*
 * The session's values of the settings that a query reads, as DefElems, apart
 * from those of owner_capture_settings().  "relid" is the object to store them with.
 */
extern List *query_settings_capture(Oid relid, const SessionReads *reads);

/*
 * Call this after owner_enter() with the same stored settings, before the query
 * is planned or run.  It lasts until owner_leave().  Raises an error if the
 * query's rows would depend on the session all the same.  Of a warehouse's
 * settings, the built-in ones count as defaults.
 *
 * Returns a hash of the custom settings' defaults that functions declared immutable read, which
 * is zero if there are none.
 */
extern uint64 query_settings_apply(Oid relid, const SessionReads *reads, List *stored, List *of_warehouse);

/* Raises an error if the query uses one of these, which owner_missing_settings() gave. */
extern void query_settings_refuse_missing(const SessionReads *reads, List *missing);

#endif
