/*
 * utility.h
 *	  The steps that the extension adds to each type of utility statement.
 */
#ifndef DT_COMMANDS_UTILITY_H
#define DT_COMMANDS_UTILITY_H

#include "commands/utility_call.h"

/* Run a statement, with those steps around it or in its place. */
extern void utility_process(UtilityCall *call);

#endif
