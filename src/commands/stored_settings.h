/*
 * stored_settings.h
 *	  Choose which settings of the defining session a dynamic table stores.
 */
#ifndef DT_COMMANDS_STORED_SETTINGS_H
#define DT_COMMANDS_STORED_SETTINGS_H

#include "catalog/definition.h"

/*
 * For a table that has just got its query: put the session's settings in the Definition, and
 * accept the policies that now apply to the owner.  The caller writes the Definition.
 */
extern void stored_settings_capture(Definition *definition);

/*
 * For a table that keeps its query: take the session's values of the settings that the query
 * reads, and keep all others.  Returns whether any changed; the caller then writes the Definition.
 */
extern bool stored_settings_update(Definition *definition);

#endif
