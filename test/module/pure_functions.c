/*
 * pure_functions.c
 *	  SQL entry points for functions that have none in the shipped library.
 *
 * This module is linked with its own copies of scheduler/policy.c and
 * refresh/cost.c, whose functions depend only on their arguments and on
 * work_mem.  The regression tests "policy" and "costs" load it.
 */
#include "postgres.h"

#include "fmgr.h"

#include "refresh/cost.h"
#include "scheduler/policy.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(dt_cost_favours_full);
PG_FUNCTION_INFO_V1(dt_policy_due);
PG_FUNCTION_INFO_V1(dt_policy_expected_duration);
PG_FUNCTION_INFO_V1(dt_policy_retry);

Datum
dt_cost_favours_full(PG_FUNCTION_ARGS)
{
	RefreshCosts costs = {PG_GETARG_FLOAT8(0), {PG_GETARG_FLOAT8(1), PG_GETARG_FLOAT8(2)}};

	PG_RETURN_BOOL(cost_favours_full(&costs, PG_GETARG_INT64(3), PG_GETARG_FLOAT8(4)));
}

Datum
dt_policy_due(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(policy_due(PG_GETARG_INT64(0), PG_GETARG_INT64(1), PG_GETARG_INT64(2)));
}

Datum
dt_policy_expected_duration(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(policy_expected_duration(PG_GETARG_INT64(0), PG_GETARG_INT64(1)));
}

Datum
dt_policy_retry(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(policy_retry(PG_GETARG_INT64(0), PG_GETARG_INT64(1), PG_GETARG_INT32(2)));
}
