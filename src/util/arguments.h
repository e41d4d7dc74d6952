/*
 * arguments.h
 *	  Read the arguments of SQL functions that are not declared STRICT.
 *
 * Arguments are numbered from 0, as for PG_GETARG_DATUM().
 */
#ifndef DT_UTIL_ARGUMENTS_H
#define DT_UTIL_ARGUMENTS_H

#include "fmgr.h"
#include "nodes/primnodes.h"

/* Raise an error if the argument is NULL.  The message calls the argument "name". */
extern void argument_require(FunctionCallInfo fcinfo, int number, const char *name);

/* A text argument as a C string, or NULL if the argument is NULL. */
extern char *argument_optional_text(FunctionCallInfo fcinfo, int number);

/* A boolean argument, with NULL read as false. */
extern bool argument_flag(FunctionCallInfo fcinfo, int number);

/*
 * Parse a text argument that holds a possibly qualified name.  Raises an error if the argument
 * is NULL, or if the library was not preloaded.
 */
extern RangeVar *argument_name(FunctionCallInfo fcinfo, int number);

/* Raise an error unless the current user may also execute the called function's overload with these argument types. */
extern void argument_require_overload(FunctionCallInfo fcinfo, int count, const Oid *types);

#endif
