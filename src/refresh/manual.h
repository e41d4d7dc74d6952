/*
 * manual.h
 *	  Refresh a pipeline in the caller's transaction.
 */
#ifndef DT_REFRESH_MANUAL_H
#define DT_REFRESH_MANUAL_H

#include "refresh/history.h"

/* Raises an error where a statement that changes a dynamic table cannot run. */
extern void manual_require_writable(const char *command);

/* The caller has checked ownership.  Returns the target's history entry. */
extern HistoryEntry manual_refresh(Oid relid, RefreshTrigger trigger);

/* Raise what a refresh would raise before reading a row, and store the mode. */
extern void manual_validate(Oid relid);

#endif
