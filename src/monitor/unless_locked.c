/*
 * unless_locked.c
 *	  A table's size and its query, or NULL while a lock keeps them from us.
 *
 * PostgreSQL's functions for these wait for the table, its indexes and its
 * sources.  Such a lock is just what makes someone look at the view "tables".
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "util/attempt.h"

/* One lock can hold up all tables, so a statement is patient only once. */
#define FIRST_WAIT "200ms"
#define LATER_WAIT "1ms"

PG_FUNCTION_INFO_V1(dt_bytes_unless_locked);
PG_FUNCTION_INFO_V1(dt_query_unless_locked);

typedef struct Lookup
{
	PGFunction function;
	FunctionCallInfo call;
	const char *patience;
	Datum result;
} Lookup;

static void
look_up(void *arg)
{
	Lookup *lookup = arg;

	set_config_option("lock_timeout", lookup->patience, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, ERROR, false);
	lookup->result = lookup->function(lookup->call);

	/* The time can run out just as the lock is granted. */
	CHECK_FOR_INTERRUPTS();
}

static Datum
call_unless_locked(PGFunction function, FunctionCallInfo fcinfo)
{
	Lookup lookup = {function, fcinfo, fcinfo->flinfo->fn_extra != NULL ? LATER_WAIT : FIRST_WAIT};
	ErrorData *error = attempt_subtransaction(look_up, &lookup);

	if (error == NULL)
		return lookup.result;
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
