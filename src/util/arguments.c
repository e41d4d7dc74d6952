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
access_require_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
	if (PG_ARGISNULL(number))
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				 errmsg("argument \"%s\" must not be null", name)));
}

char *
access_optional_text(FunctionCallInfo fcinfo, int number)
{
	return PG_ARGISNULL(number) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(number));
}

bool
access_flag(FunctionCallInfo fcinfo, int number)
{
	return !PG_ARGISNULL(number) && PG_GETARG_BOOL(number);
}

RangeVar *
access_name_argument(FunctionCallInfo fcinfo, int number)
{
	settings_require_preload();
	access_require_argument(fcinfo, number, "name");
	return makeRangeVarFromNameList(textToQualifiedNameList(PG_GETARG_TEXT_PP(number)));
}
