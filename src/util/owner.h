/*
 * owner.h
 *	  Run users' code as an object's owner, under the object's own settings.
 *
 * A query must give the same result whoever refreshes it, and must not gain that caller's
 * privileges.  So a dynamic table, a stream or a task stores the settings that can affect its
 * result, and runs under them.  The "fixed" settings are the built-in ones that every such
 * object stores; text_settings.c lists them.
 */
#ifndef DT_UTIL_OWNER_H
#define DT_UTIL_OWNER_H

#include "nodes/pg_list.h"

/* What owner_leave() restores. */
typedef struct SavedIdentity
{
	Oid user;
	int security_context;
	int settings_level;	 /* from NewGUCNestLevel() */
	int hidden_settings; /* from guc_table_hidden_count() */
} SavedIdentity;

/* The session's values of the fixed settings, as DefElems, for storing in a new object's definition. */
extern List *owner_capture_settings(void);
extern bool owner_setting_is_fixed(const char *name);

/* May an object store this setting?  Not if workers or owner_enter() must choose its value themselves. */
extern bool owner_setting_is_storable(const char *name);

/*
 * Become the owner, in a security-restricted operation like that of REFRESH MATERIALIZED VIEW,
 * and apply a list of DefElems.  A custom setting that is not in the list gets the owner's
 * default in place of the caller's value (session_defaults.h).
 *
 * Pass the result to owner_leave().  After an error that is not needed: rolling back does the
 * same.
 */
extern SavedIdentity owner_enter(Oid owner, List *settings);
extern void owner_leave(SavedIdentity saved);

/* Apply a list of DefElems for the rest of the session, in a process that is connected as the owner. */
extern void owner_set_for_session(List *settings);

/*
 * Those DefElems of "settings" that name a locale, a time zone or the like which this server
 * lacks.  The functions above silently put a substitute in place of each, so whoever runs a
 * query must make sure that the query depends on none of them.
 */
extern List *owner_missing_settings(List *settings);

#endif
