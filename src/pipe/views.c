/*
 * views.c
 *	  The rows of the views "pipes", "channels" and "dead_letters".
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/relation.h"
#include "pipe/dead_letters.h"
#include "util/attempt.h"
#include "util/process.h"

PG_FUNCTION_INFO_V1(dt_pipes);
PG_FUNCTION_INFO_V1(dt_pipes_unless_locked);
PG_FUNCTION_INFO_V1(dt_channels);
PG_FUNCTION_INFO_V1(dt_dead_letters);

/* The query that adds one pipe's rows to a view.  It is the argument of the list_ functions. */
typedef struct PipeListing
{
	const Pipe *pipe;
	PipeTableStatement statement; /* $1 is the pipe's name and $2 its schema's */
} PipeListing;

/* May the current user see the pipe's offset tokens, and its own dead letters? */
static bool
may_see_tokens(const Pipe *pipe)
{
	return pipe_is_own(pipe) || pipe_is_usable(pipe);
}

/* May the current user see the pipe, its channels and their counts? */
static bool
may_monitor(const Pipe *pipe)
{
	return may_see_tokens(pipe) || has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
}

static void
list_pipe(void *arg)
{
	PipeListing *listing = arg;
	const Pipe *pipe = listing->pipe;
	const char **parameters = listing->statement.parameters;

	parameters[2] = relation_qualified_name(pipe->target);
	parameters[3] = GetUserNameFromId(pipe->owner, false);
	parameters[4] = pipe->aborts ? "abort" : "continue";
	parameters[5] = pipe->record_column;
	parameters[6] = pipe_table_name(pipe, PIPE_LETTERS);
	parameters[7] = bigint_text(pipe->oid);
	listing->statement.sql =
		"SELECT $1, $2, $3, $4, $5, $6, count(*) FILTER (WHERE name <> " DROPPED_CHANNELS "), "
		"coalesce(sum(rows_inserted), 0)::bigint, coalesce(sum(rows_rejected), 0)::bigint, "
		"(SELECT count(*) FROM {LETTERS}), max(last_append_time), $7, obj_description($8::oid, 'pg_proc'), $8::oid "
		"FROM {CHANNELS}";
	pipe_tables_run(pipe, &listing->statement);
}

static void
list_channels(void *arg)
{
	PipeListing *listing = arg;

	listing->statement.parameters[2] = may_see_tokens(listing->pipe) ? "true" : "false";
	listing->statement.sql =
		"SELECT name, $1, $2, epoch, CASE WHEN $3::boolean THEN offset_token END, "
		"rows_inserted, rows_rejected, open_time, last_append_time FROM {CHANNELS} WHERE name <> " DROPPED_CHANNELS " ORDER BY name";
	pipe_tables_run(listing->pipe, &listing->statement);
}

static void
list_letters(void *arg)
{
	PipeListing *listing = arg;

	listing->statement.parameters[2] = dead_letters_sender_filter(listing->pipe);
	listing->statement.sql =
		"SELECT $1, $2, id, channel, offset_token, position, row_text, sqlstate, message, detail, hint, "
		"column_name, options, sender, reject_time FROM {LETTERS} WHERE $3 IS NULL OR sender = $3 ORDER BY id";
	pipe_tables_run(listing->pipe, &listing->statement);
}

/*
 * Return the rows that "list" gives for each visible pipe.  A damaged pipe is left out with a
 * warning, so that one role cannot hide the other pipes from a user who monitors them all.
 */
static Datum
list_each_pipe(FunctionCallInfo fcinfo, AttemptBody list, bool (*is_visible)(const Pipe *))
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, pipe_functions())
	{
		PipeRows output = {result->setDesc, result->setResult};
		PipeListing listing = {pipe_read_unlocked(lfirst_oid(cell)), {.output = &output}};
		ErrorData *error;

		if (listing.pipe == NULL || !is_visible(listing.pipe) || (listing.pipe = pipe_read(listing.pipe->oid)) == NULL)
			continue;
		listing.statement.parameters[0] = listing.pipe->name;
		listing.statement.parameters[1] = get_namespace_name(listing.pipe->schema);
		error = attempt_subtransaction(list, &listing);
		if (error == NULL)
			continue;
		if (error_is_interruption(error) || error_is_contention(error) || error_is_shortage(error))
			ReThrowError(error);
		ereport(WARNING,
				(errcode(error->sqlerrcode),
				 errmsg("leaving out pipe \"%s\": %s", listing.pipe->name, error->message),
				 error->hint != NULL ? errhint("%s", error->hint) : 0));
	}
	return (Datum) 0;
}

Datum
dt_pipes(PG_FUNCTION_ARGS)
{
	return list_each_pipe(fcinfo, list_pipe, may_monitor);
}

static void
list_pipe_unless_locked(void *arg)
{
	PipeListing *listing = arg;

	process_limit_lock_waits();
	listing->pipe = pipe_read(listing->pipe->oid);
	if (listing->pipe != NULL)
		list_pipe(listing);
}

/*
 * Add a row to "pipes" that is null but for the pipe's name, schema and target, and its OID in the
 * last column.
 */
static void
list_without_counts(const ReturnSetInfo *result, const Pipe *pipe, const char *schema)
{
	const char *names[] = {pipe->name, schema, relation_qualified_name(pipe->target)};
	int last = result->setDesc->natts - 1;
	Datum *values = palloc0((last + 1) * sizeof(Datum));
	bool *nulls = palloc((last + 1) * sizeof(bool));

	for (int i = 0; i <= last; i++)
		nulls[i] = i >= (int) lengthof(names) && i != last;
	for (size_t i = 0; i < lengthof(names); i++)
		values[i] = CStringGetTextDatum(names[i]);
	values[last] = ObjectIdGetDatum(pipe->oid);
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

/*
 * The view "pipes" for monitoring, which must neither wait for a DROP nor deadlock with it.  A
 * pipe that is locked or damaged is listed without its counts.
 */
Datum
dt_pipes_unless_locked(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, pipe_functions())
	{
		const Pipe *pipe = pipe_read_unlocked(lfirst_oid(cell));
		const char *schema = pipe != NULL && may_monitor(pipe) ? get_namespace_name(pipe->schema) : NULL;
		PipeRows output = {result->setDesc, result->setResult};
		PipeListing listing = {pipe, {.output = &output}};
		ErrorData *error;

		if (schema == NULL)
			continue;
		listing.statement.parameters[0] = pipe->name;
		listing.statement.parameters[1] = schema;
		error = attempt_subtransaction(list_pipe_unless_locked, &listing);
		if (error != NULL && (error_is_interruption(error) || error_is_shortage(error)))
			ReThrowError(error);
		if (error != NULL)
			list_without_counts(result, pipe, schema);
	}
	return (Datum) 0;
}

Datum
dt_channels(PG_FUNCTION_ARGS)
{
	return list_each_pipe(fcinfo, list_channels, may_monitor);
}

Datum
dt_dead_letters(PG_FUNCTION_ARGS)
{
	return list_each_pipe(fcinfo, list_letters, may_see_tokens);
}
