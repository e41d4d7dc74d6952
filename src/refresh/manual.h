/*
 * manual.h
 *	  Refresh a pipeline in the caller's transaction.
 */
#ifndef DT_REFRESH_MANUAL_H
#define DT_REFRESH_MANUAL_H

#include "refresh/history.h"

/*
 * Raise an error, which names "command", in a read-only transaction, in parallel mode, or in a
 * security-restricted operation such as a refresh.
 */
extern void manual_require_writable(const char *command);

/* Raises an error unless the user owns the table or has the MAINTAIN privilege on it. */
extern void manual_require_privilege(Oid relid);

/*
 * Refresh a table and its ancestors, waiting for their consumer locks.  Returns the table's history
 * entry, or raises the error of the first table that fails.
 */
extern HistoryEntry manual_refresh(Oid relid, RefreshTrigger trigger);

/* The same for REFRESH MATERIALIZED VIEW, which always recomputes a table that is not incremental. */
extern void manual_refresh_view(Oid relid);

/*
 * Prepare a table without refreshing it, to raise the errors that a refresh would raise before it
 * read a row, and store whether it is incremental.  The caller has created the table or holds
 * LOCK_TO_REDEFINE.
 */
extern void manual_validate(Oid relid);

#endif
