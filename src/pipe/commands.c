/*
 * commands.c
 *	  The SQL functions that create and drop pipes.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "storage/lmgr.h"

#include "catalog/foreign_server.h"
#include "pipe/pipe_tables.h"
#include "pipe/target.h"
#include "refresh/manual.h"
#include "util/arguments.h"

PG_FUNCTION_INFO_V1(dt_create_pipe);
PG_FUNCTION_INFO_V1(dt_drop_pipe);

/* The arguments of create_pipe(). */
enum
{
	CREATE_NAME,
	CREATE_TARGET,
	CREATE_ON_ERROR,
	CREATE_RECORD_COLUMN,
	CREATE_OR_REPLACE,
	CREATE_IF_NOT_EXISTS,
	CREATE_COMMENT
};

/*
 * Take the options and the target from create_pipe()'s arguments, and lock the target with
 * AccessShareLock.
 */
static void
set_options(Pipe *pipe, FunctionCallInfo fcinfo)
{
	const char *on_error = argument_optional_text(fcinfo, CREATE_ON_ERROR);

	pipe->aborts = on_error != NULL && pg_strcasecmp(on_error, "abort") == 0;
	if (on_error != NULL && !pipe->aborts && pg_strcasecmp(on_error, "continue") != 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("invalid value for on_error: \"%s\"", on_error),
				 errhint("Use \"continue\" or \"abort\".")));
	if (!PG_ARGISNULL(CREATE_RECORD_COLUMN))
		pipe->record_column = server_parse_name(argument_optional_text(fcinfo, CREATE_RECORD_COLUMN));
	argument_require(fcinfo, CREATE_TARGET, "target");
	pipe->target = RangeVarGetRelid(argument_name(fcinfo, CREATE_TARGET), AccessShareLock, false);
}

Datum
dt_create_pipe(PG_FUNCTION_ARGS)
{
	RangeVar *name = argument_name(fcinfo, CREATE_NAME);
	bool may_skip = argument_flag(fcinfo, CREATE_IF_NOT_EXISTS);
	Pipe pipe = {.name = name->relname, .owner = GetUserId()};
	const Pipe *existing;

	manual_require_writable("create_pipe()");
	if (may_skip && argument_flag(fcinfo, CREATE_OR_REPLACE))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("or_replace and if_not_exists cannot be used together")));
	pipe.schema = RangeVarGetAndCheckCreationNamespace(name, NoLock, NULL);
	if (isAnyTempNamespace(pipe.schema))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("a pipe cannot be temporary")));
	set_options(&pipe, fcinfo);

	existing = pipe_read_in(pipe.schema, pipe.name);
	if (existing != NULL && !argument_flag(fcinfo, CREATE_OR_REPLACE))
	{
		ereport(may_skip ? NOTICE : ERROR,
				(errcode(ERRCODE_DUPLICATE_OBJECT),
				 errmsg("pipe \"%s\" already exists%s", pipe.name, may_skip ? ", skipping" : "")));
		PG_RETURN_VOID();
	}
	if (existing != NULL)
	{
		pipe_require_owner(existing);
		LockDatabaseObject(ProcedureRelationId, existing->oid, 0, ExclusiveLock);
		pipe.oid = existing->oid;
		pipe.owner = existing->owner;
	}

	/* Opening the target checks that it can be loaded, and that it has the record column. */
	target_close(target_open(&pipe, AccessShareLock));
	pipe_write(&pipe, argument_optional_text(fcinfo, CREATE_COMMENT));
	if (existing == NULL)
		pipe_tables_create(&pipe);
	pipe_tables_follow_row_security(&pipe);
	PG_RETURN_VOID();
}

Datum
dt_drop_pipe(PG_FUNCTION_ARGS)
{
	const Pipe *pipe = pipe_find(fcinfo, argument_flag(fcinfo, 1));

	manual_require_writable("drop_pipe()");
	if (pipe == NULL)
		ereport(NOTICE, (errmsg("pipe \"%s\" does not exist, skipping", argument_name(fcinfo, 0)->relname)));
	else
	{
		pipe_require_owner(pipe);
		pipe_drop(pipe);
	}
	PG_RETURN_VOID();
}
