/*
 * options_ddl.h
 *	  Handle the extension's options in CREATE and ALTER MATERIALIZED VIEW.
 */
#ifndef DT_COMMANDS_OPTIONS_DDL_H
#define DT_COMMANDS_OPTIONS_DDL_H

#include "commands/utility_call.h"

/*
 * Run CREATE MATERIALIZED VIEW.  With the extension's options, the view is created empty, made a
 * dynamic table, and then loaded by a refresh unless the statement says WITH NO DATA.
 */
extern void options_ddl_create(UtilityCall *call);

/*
 * Run an ALTER statement that has SET (...) or RESET (...), and apply any of the extension's
 * options in it.
 */
extern void options_ddl_alter(UtilityCall *call);

#endif
