/*
 * stored_settings.h
 *	  Choose what a dynamic table keeps of the session that defines it.
 */
#ifndef DT_COMMANDS_STORED_SETTINGS_H
#define DT_COMMANDS_STORED_SETTINGS_H

#include "catalog/definition.h"

/*
 * For a table that has just got its query: take the session's settings, and
 * note the sources whose policies apply to the owner.  Writes nothing.
 */
extern void stored_settings_capture(Definition *definition);

/*
 * For a table that keeps its query: take the session's values of the settings
 * that the query asks for, and keep all others.  Returns whether any changed.
 */
extern bool stored_settings_update(Definition *definition);

#endif
