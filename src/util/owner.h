/*
 * owner.h
 *	  Run users' code as an object's owner, under the object's own settings.
 */
#ifndef DT_UTIL_OWNER_H
#define DT_UTIL_OWNER_H

#include "nodes/pg_list.h"

typedef struct SavedIdentity
{
	Oid user;
	int security_context;
	int settings_level;
	int hidden_settings;
} SavedIdentity;

/* The session's values of the built-in settings that every object keeps, as DefElems. */
extern List *owner_capture_settings(void);
extern bool owner_setting_is_fixed(const char *name);

/* False for the settings that workers and owner_enter() must choose themselves. */
extern bool owner_setting_is_storable(const char *name);

/*
 * The restrictions are those of REFRESH MATERIALIZED VIEW.  A custom setting
 * that is not among "settings" gets the owner's default in place of the caller's
 * value.  After an error, rolling back does what owner_leave() would have.
 */
extern SavedIdentity owner_enter(Oid owner, List *settings);
extern void owner_leave(SavedIdentity saved);

/* For a process that is connected as the owner. */
extern void owner_set_for_session(List *settings);

/*
 * Those of "settings" that name a locale, a time zone or the like which this
 * server lacks.  The functions above put a substitute in place of each, so
 * whoever runs a query must make sure that it uses none of them.
 */
extern List *owner_missing_settings(List *settings);

#endif
