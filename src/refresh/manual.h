/*
 * manual.h
 *	  Refresh a pipeline in the caller's transaction.
 */
#ifndef DT_REFRESH_MANUAL_H
#define DT_REFRESH_MANUAL_H

#include "refresh/history.h"

/* Raises an error where a statement that changes a dynamic table cannot run. */
extern void manual_require_writable(const char *command);

/* Raises an error unless the user owns the table or has the MAINTAIN privilege on it. */
extern void manual_require_privilege(Oid relid);

/* The caller has checked ownership.  Returns the target's history entry. */
extern HistoryEntry manual_refresh(Oid relid, RefreshTrigger trigger);

/* Do the work of REFRESH MATERIALIZED VIEW.  The caller has checked manual_require_privilege(). */
extern void manual_refresh_view(Oid relid);

/* Raise what a refresh would raise before reading a row, and store the mode. */
extern void manual_validate(Oid relid);

#endif
