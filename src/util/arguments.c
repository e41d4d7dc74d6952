/*
 * arguments.c
 *	  Read the arguments of SQL functions that are not declared STRICT.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/varlena.h"

#include "util/arguments.h"
#include "util/settings.h"

void
argument_require(FunctionCallInfo fcinfo, int number, const char *name)
{
	if (PG_ARGISNULL(number))
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				 errmsg("argument \"%s\" must not be null", name)));
}

char *
argument_optional_text(FunctionCallInfo fcinfo, int number)
{
	return PG_ARGISNULL(number) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(number));
}

bool
argument_flag(FunctionCallInfo fcinfo, int number)
{
	return !PG_ARGISNULL(number) && PG_GETARG_BOOL(number);
}

RangeVar *
argument_name(FunctionCallInfo fcinfo, int number)
{
	settings_require_preload();
	argument_require(fcinfo, number, "name");
	return makeRangeVarFromNameList(textToQualifiedNameList(PG_GETARG_TEXT_PP(number)));
}
