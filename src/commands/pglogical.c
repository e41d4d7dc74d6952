/*
 * pglogical.c
 *	  Let pglogical add tracked tables to its replication sets.
 *
 * A pglogical provider sends a table's changes just as well under REPLICA IDENTITY FULL, but
 * refuses to add such a table to a replication set, saying that it has no primary key.  So for the
 * length of such a call, tracked tables get their own replica identities back.  No other
 * transaction sees that.
 *
 * The function manager's hook is not given a call's arguments, so the call is pointed at a
 * wrapper, which has them.  See internals/fmgr_redirect.c.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "capture/tracking.h"
#include "catalog/extension.h"
#include "catalog/private_table.h"
#include "commands/pglogical.h"
#include "internals/fmgr_redirect.h"
#include "internals/relreplident.h"
#include "source/replica_identity.h"

/* A function in the schema pglogical that can add tables to a replication set. */
typedef struct WrappedFunction
{
	const char *name;
	PGFunction wrapper;
	PGFunction original; /* in pglogical's library; known from the first call on */
} WrappedFunction;

static WrappedFunction *find_function(Oid funcid);

static Datum
call_original(FunctionCallInfo fcinfo)
{
	const WrappedFunction *function = find_function(fcinfo->flinfo->fn_oid);
	Datum result;

	if (function == NULL)
		elog(ERROR, "cache lookup failed for function %u", fcinfo->flinfo->fn_oid);

	/* pglogical_before_call() sets this before it points a call at a wrapper. */
	Assert(function->original != NULL);
	result = function->original(fcinfo);
	CommandCounterIncrement();
	return result;
}

/*
 * Call pglogical's function while the tracked tables among these have their own replica
 * identities.  After an error, the rollback brings REPLICA IDENTITY FULL back.
 */
static Datum
call_with_own_identities(FunctionCallInfo fcinfo, List *relids)
{
	List *changed = NIL;
	ListCell *cell;
	Datum result;

	foreach(cell, relids)
	{
		Oid relid = lfirst_oid(cell);

		/* This lock keeps tracking from starting or stopping. */
		LockRelationOid(relid, ShareUpdateExclusiveLock);
		if (!replica_identity_is_full(relid) || !tracking_is_on(relid))
			continue;
		(void) relreplident_set(relid, tracking_former_identity(relid));
		changed = lappend_oid(changed, relid);
	}
	result = call_original(fcinfo);
	foreach(cell, changed)
		(void) relreplident_set(lfirst_oid(cell), REPLICA_IDENTITY_FULL);
	return result;
}

/* The wrapper for a function whose second argument is the table. */
static Datum
call_about_one_table(PG_FUNCTION_ARGS)
{
	return call_with_own_identities(fcinfo, PG_NARGS() < 2 || PG_ARGISNULL(1) ? NIL : list_make1_oid(PG_GETARG_OID(1)));
}

/* The wrapper for a function that may look at any table. */
static Datum
call_about_any_table(PG_FUNCTION_ARGS)
{
	return call_with_own_identities(fcinfo, private_table_keys(PRIVATE_SOURCES));
}

/* Returns NULL if the function needs no wrapper. */
static WrappedFunction *
find_function(Oid funcid)
{
	static WrappedFunction functions[] = {
		{"replication_set_add_table", call_about_one_table},
		{"replication_set_add_all_tables", call_about_any_table},
		{"alter_replication_set", call_about_any_table},
	};
	Oid schema = IsTransactionState() ? get_namespace_oid("pglogical", true) : InvalidOid;
	const char *name = OidIsValid(schema) ? get_func_name(funcid) : NULL;

	for (size_t i = 0; name != NULL && i < lengthof(functions); i++)
		if (strcmp(name, functions[i].name) == 0 && get_func_namespace(funcid) == schema)
			return &functions[i];
	return NULL;
}

/* The name is no proof, since any role that can create a schema could give a function that name. */
static bool
belongs_to_pglogical(Oid function)
{
	Oid extension = get_extension_oid("pglogical", true);

	return OidIsValid(extension) && getExtensionOfObject(ProcedureRelationId, function) == extension;
}

/* pglogical refuses to be loaded other than by shared_preload_libraries. */
bool
pglogical_may_be_loaded(void)
{
	return strstr(shared_preload_libraries_string, "pglogical") != NULL;
}

bool
pglogical_wraps_function(Oid function)
{
	return find_function(function) != NULL;
}

void
pglogical_before_call(FmgrInfo *call)
{
	WrappedFunction *function = find_function(call->fn_oid);

	if (function != NULL && belongs_to_pglogical(call->fn_oid) && OidIsValid(installed_extension()))
		fmgr_redirect_call(call, function->wrapper, &function->original);
}
