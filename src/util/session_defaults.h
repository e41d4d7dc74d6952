/*
 * session_defaults.h
 *	  Give settings the values that a new session of the current user would have.
 */
#ifndef DT_UTIL_SESSION_DEFAULTS_H
#define DT_UTIL_SESSION_DEFAULTS_H

#include "internals/guc_table.h"

/* Called once, as the library is preloaded. */
extern void defaults_note_command_line(void);

/* The member of a list of DefElems that has a setting's name; or NULL. */
extern struct DefElem *defaults_find(List *settings, const char *name);

/* What ALTER ROLE and ALTER DATABASE give the current user, as DefElems.  The caller must not change them. */
extern List *defaults_of_role(void);

/* Is it a placeholder, or another extension's setting that any role may change? */
extern bool defaults_is_custom(const GucFacts *setting);

/* Is the part of the name before its dot an extension of this database? */
extern bool defaults_names_extension(const char *name);

/*
 * These two change settings until the current nest level ends.  The first does
 * so for every custom setting but those in a list of DefElems.  The second
 * returns false if nothing gives the setting a value.
 */
extern void defaults_apply_custom(List *except);
extern bool defaults_apply(const char *name);

#endif
