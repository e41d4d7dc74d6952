/*
 * arguments.c
 *	  Read the arguments of SQL functions that are not declared STRICT.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "parser/parse_func.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "compat.h"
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

void
argument_require_overload(FunctionCallInfo fcinfo, int count, const Oid *types)
{
	char *name = get_func_name(fcinfo->flinfo->fn_oid);
	Oid overload = LookupFuncName(list_make2(makeString("dynamic_tables"), makeString(name)), count, types, false);

	if (object_aclcheck(ProcedureRelationId, overload, GetUserId(), ACL_EXECUTE) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, name);
}
