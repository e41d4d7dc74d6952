/*
 * unless_locked.c
 *	  A dynamic table's size and its query, or NULL while a lock is in the way.
 *
 * PostgreSQL's functions for these wait for locks on the table, its indexes and its sources.  The
 * view "tables" must not, because such a lock is often the reason why someone looks at it.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "util/attempt.h"

/*
 * One lock can be in the way of many tables.  So after one timeout, further calls from the same
 * place in the statement hardly wait.
 */
#define FIRST_WAIT "200ms"
#define LATER_WAIT "1ms"

PG_FUNCTION_INFO_V1(dt_bytes_unless_locked);
PG_FUNCTION_INFO_V1(dt_query_unless_locked);

typedef struct TimedCall
{
	PGFunction function;
	FunctionCallInfo fcinfo;
	const char *timeout;
	Datum result;
} TimedCall;

/* Runs in a subtransaction. */
static void
call_with_timeout(void *arg)
{
	TimedCall *call = arg;

	set_config_option("lock_timeout", call->timeout, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, ERROR, false);
	call->result = call->function(call->fcinfo);

	/* The timeout can fire just as the lock is granted.  Raise its error here, where it is caught. */
	CHECK_FOR_INTERRUPTS();
}

/*
 * Call a function of one relation's OID.  Returns NULL if a lock times out, or if the relation is
 * gone.  A non-NULL fn_extra records that there was a timeout.
 */
static Datum
call_unless_locked(PGFunction function, FunctionCallInfo fcinfo)
{
	TimedCall call = {function, fcinfo, fcinfo->flinfo->fn_extra != NULL ? LATER_WAIT : FIRST_WAIT};
	ErrorData *error = attempt_subtransaction(call_with_timeout, &call);

	if (error == NULL)
		return call.result;
	if (error_is_contention(error))
		fcinfo->flinfo->fn_extra = fcinfo->flinfo;
	else if (error_is_interruption(error) || get_rel_name(PG_GETARG_OID(0)) != NULL)
		ReThrowError(error);
	PG_RETURN_NULL();
}

Datum
dt_bytes_unless_locked(PG_FUNCTION_ARGS)
{
	return call_unless_locked(pg_total_relation_size, fcinfo);
}

Datum
dt_query_unless_locked(PG_FUNCTION_ARGS)
{
	return call_unless_locked(pg_get_viewdef, fcinfo);
}
