/*
 * owner.h
 *	  Run users' code as an object's owner, under the object's own settings.
 */
#ifndef DT_RUNTIME_OWNER_H
#define DT_RUNTIME_OWNER_H

#include "nodes/pg_list.h"

typedef struct SavedIdentity
{
	Oid user;
	int security_context;
	int settings_level;
} SavedIdentity;

/* The session's values of the settings that can change a result, as DefElems. */
extern List *owner_capture_settings(void);
extern bool owner_setting_is_fixed(const char *name);

/*
 * The restrictions are those of REFRESH MATERIALIZED VIEW.  After an error,
 * rolling back does what owner_leave() would have.
 */
extern SavedIdentity owner_enter(Oid owner, List *settings);
extern void owner_leave(SavedIdentity saved);

#endif
