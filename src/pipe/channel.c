/*
 * channel.c
 *	  The SQL functions that open and drop channels, and append batches to them.
 *
 * A channel is a row in its pipe's table of channels.  It holds an offset token, which is whatever
 * text the sender uses to say how far it has come, and an epoch, which changes each time the
 * channel is opened.
 *
 * An append locks the row, checks that the sender's epoch is the channel's, and stores the offset
 * token in the transaction that inserts the batch.  Opening waits for the same lock and then
 * changes the epoch.  So the token that open_channel() returns is final: no earlier sender can
 * commit anything after it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/detoast.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "compat.h"
#include "pipe/boundary.h"
#include "pipe/dead_letters.h"
#include "util/arguments.h"

PG_FUNCTION_INFO_V1(dt_open_channel);
PG_FUNCTION_INFO_V1(dt_drop_channel);
PG_FUNCTION_INFO_V1(dt_append_rows);
PG_FUNCTION_INFO_V1(dt_append_bytes);

#define MAX_NAME_BYTES 2000
#define MAX_TOKEN_BYTES 10000
#define MAX_ERRORS_RETURNED 5

/* The arguments of append_bytes().  The other functions begin with the same ones. */
enum
{
	ARGUMENT_PIPE,
	ARGUMENT_CHANNEL,
	ARGUMENT_EPOCH,
	ARGUMENT_ROWS,
	ARGUMENT_TOKEN,
	ARGUMENT_OPTIONS,
	ARGUMENT_FIRST_LINE,
	ARGUMENT_STOP_IF_AMBIGUOUS
};

/* A text argument of at most "most" bytes, or NULL if it is null.  "noun" names it in the error. */
static char *
limited_text(FunctionCallInfo fcinfo, int number, const char *noun, int most)
{
	char *text = argument_optional_text(fcinfo, number);

	if (text != NULL && strlen(text) > (size_t) most)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("the %s is longer than the limit of %d bytes", noun, most)));
	return text;
}

static char *
channel_argument(FunctionCallInfo fcinfo)
{
	char *name;

	argument_require(fcinfo, ARGUMENT_CHANNEL, "channel");
	name = limited_text(fcinfo, ARGUMENT_CHANNEL, "channel's name", MAX_NAME_BYTES);
	if (name[0] == '\0')
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the channel's name must not be empty")));
	return name;
}

static Datum
result_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls)
{
	TupleDesc layout;

	(void) get_call_result_type(fcinfo, NULL, &layout);
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(layout), values, nulls));
}

/*
 * open_channel().  Epochs come from a sequence, so that a channel that is dropped and made again
 * repeats none.
 */
Datum
dt_open_channel(PG_FUNCTION_ARGS)
{
	const Pipe *pipe = pipe_find_to_load(fcinfo, "open_channel()");
	PipeTableStatement statement = {
		"INSERT INTO {CHANNELS} AS channel (name) VALUES ($1) ON CONFLICT (name) "
		"DO UPDATE SET epoch = greatest(channel.epoch + 1, excluded.epoch), open_time = DEFAULT "
		"RETURNING epoch, offset_token",
		{channel_argument(fcinfo)},
		.output = rows_begin((Oid[]){INT8OID, TEXTOID, InvalidOid})};
	Datum result;

	pipe_tables_follow_row_security(pipe);
	pipe_tables_run(pipe, &statement);
	if (!rows_next(statement.output))
		ereport(ERROR, (errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION), errmsg("a trigger kept the channel from being opened")));
	result = result_row(fcinfo, statement.output->slot->tts_values, statement.output->slot->tts_isnull);
	rows_end(statement.output);
	return result;
}

static void
report_missing(int level, const Pipe *pipe, const char *channel)
{
	ereport(level,
			(errcode(ERRCODE_UNDEFINED_OBJECT),
			 errmsg("channel \"%s\" of pipe \"%s\" does not exist%s", channel, pipe->name, level < ERROR ? ", skipping" : "")));
}

/*
 * drop_channel().  The channel's counts move to the row DROPPED_CHANNELS, so the pipe's totals do
 * not fall.
 */
Datum
dt_drop_channel(PG_FUNCTION_ARGS)
{
	const Pipe *pipe = pipe_find_to_load(fcinfo, "drop_channel()");
	const char *channel = channel_argument(fcinfo);
	PipeTableStatement statement = {
		"WITH dropped AS (DELETE FROM {CHANNELS} WHERE name = $1 RETURNING *) "
		"INSERT INTO {CHANNELS} AS total (name, epoch, rows_inserted, rows_rejected, last_append_time) "
		"SELECT " DROPPED_CHANNELS ", 0, rows_inserted, rows_rejected, last_append_time FROM dropped "
		"ON CONFLICT (name) DO UPDATE SET rows_inserted = total.rows_inserted + excluded.rows_inserted, "
		"rows_rejected = total.rows_rejected + excluded.rows_rejected, "
		"last_append_time = greatest(total.last_append_time, excluded.last_append_time)",
		{channel}};

	if (pipe_tables_run(pipe, &statement) == 0)
		report_missing(argument_flag(fcinfo, 2) ? NOTICE : ERROR, pipe, channel);
	PG_RETURN_VOID();
}

/* Lock the channel's row until the end of the transaction.  Raises an error unless it is at this epoch. */
static void
lock_channel(const Pipe *pipe, const char *channel, int64 epoch)
{
	PipeTableStatement statement = {"SELECT epoch FROM {CHANNELS} WHERE name = $1 FOR NO KEY UPDATE",
									{channel},
									.output = rows_begin((Oid[]){INT8OID, InvalidOid})};

	pipe_tables_run(pipe, &statement);
	if (!rows_next(statement.output))
		report_missing(ERROR, pipe, channel);
	if (rows_bigint(statement.output, 0) != epoch)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("channel \"%s\" of pipe \"%s\" has been opened by another writer", channel, pipe->name),
				 errdetail("Epoch " INT64_FORMAT " is fenced off: the channel is at epoch " INT64_FORMAT ".",
						   epoch, rows_bigint(statement.output, 0)),
				 errhint("Stop writing, or open the channel again and go on from its offset token.")));
	rows_end(statement.output);
}

/* Add a loaded batch to the counts of the locked channel, and store the token unless it is NULL. */
static void
advance_channel(const PipeBatch *batch, const char *channel, const char *token, int64 rejected)
{
	PipeTableStatement statement = {
		"UPDATE {CHANNELS} SET offset_token = coalesce($2, offset_token), rows_inserted = rows_inserted + $3::bigint, "
		"rows_rejected = rows_rejected + $4::bigint, last_append_time = clock_timestamp() WHERE name = $1",
		{channel, token, bigint_text(batch->inserted), bigint_text(rejected)}};

	Assert(rejected >= 0 && rejected <= batch->nrecords);

	/* A trigger on the target may have dropped the channel. */
	if (pipe_tables_run(batch->pipe, &statement) == 0)
		report_missing(ERROR, batch->pipe, channel);
}

/* Fill the batch from the argument "rows" or "bytes". */
static void
split_argument(FunctionCallInfo fcinfo, PipeBatch *batch, BatchFormat *format, bool is_text)
{
	int64 first_line = is_text || PG_ARGISNULL(ARGUMENT_FIRST_LINE) ? 0 : PG_GETARG_INT64(ARGUMENT_FIRST_LINE);
	size_t size = toast_raw_datum_size(PG_GETARG_DATUM(ARGUMENT_ROWS)) - VARHDRSZ;

	if (size > (size_t) MAX_BATCH_MB * MEGABYTE)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("the batch has %zu bytes, more than the limit of %d MB", size, MAX_BATCH_MB),
				 errhint("Send it in parts.")));
	if (is_text && format->encoding_is_given)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("the option \"encoding\" does not apply to text"),
				 errhint("Use append_bytes(), or set client_encoding.")));
	batch_split(batch, VARDATA_ANY(PG_GETARG_VARLENA_PP(ARGUMENT_ROWS)), size, is_text, format, first_line);
}

static Datum
text_array(List *texts)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, texts)
		accumArrayResult(array, CStringGetTextDatum(lfirst(cell)), false, TEXTOID, CurrentMemoryContext);
	return makeArrayResult(array, CurrentMemoryContext);
}

/* A line of text for each of the first few rejected records. */
static List *
first_errors(const PipeBatch *batch)
{
	List *errors = NIL;

	for (int i = 0; i < batch->nrecords && list_length(errors) < MAX_ERRORS_RETURNED; i++)
	{
		const Rejection *rejection = batch->records[i].rejection;
		const char *more;

		if (rejection == NULL)
			continue;
		more = rejection->hint != NULL ? rejection->hint : rejection->detail;
		errors = lappend(errors, psprintf("%s: %s%s%s", batch_describe_position(batch, batch->records[i].position, rejection->column),
										  rejection->message, more != NULL ? ". " : "", more != NULL ? more : ""));
	}
	return errors;
}

/* append_rows() if "is_text", and otherwise append_bytes(). */
static Datum
append(FunctionCallInfo fcinfo, bool is_text)
{
	const Pipe *pipe = pipe_find_to_load(fcinfo, is_text ? "append_rows()" : "append_bytes()");
	const char *channel = channel_argument(fcinfo);
	const char *token = limited_text(fcinfo, ARGUMENT_TOKEN, "offset token", MAX_TOKEN_BYTES);
	BatchFormat *format = format_parse(PG_ARGISNULL(ARGUMENT_OPTIONS) ? NULL : PG_GETARG_JSONB_P(ARGUMENT_OPTIONS));
	MemoryContext caller = CurrentMemoryContext;
	Datum values[4];
	Datum result;
	PipeBatch *batch;
	int64 rejected;

	argument_require(fcinfo, ARGUMENT_EPOCH, "epoch");
	argument_require(fcinfo, ARGUMENT_ROWS, is_text ? "rows" : "bytes");
	lock_channel(pipe, channel, PG_GETARG_INT64(ARGUMENT_EPOCH));

	batch = batch_create(pipe);
	batch->aborts = pipe->aborts;
	batch->stop_if_ambiguous = !is_text && argument_flag(fcinfo, ARGUMENT_STOP_IF_AMBIGUOUS);
	split_argument(fcinfo, batch, format, is_text);
	rejected = batch_load(batch);
	if (rejected > 0)
		dead_letters_store(batch, format, channel, token);
	advance_channel(batch, channel, token, rejected);

	/* The result of append_rows() has only the first two of these columns. */
	values[0] = Int64GetDatum(batch->inserted);
	values[1] = Int64GetDatum(rejected);
	values[2] = text_array(batch->ignored_fields);
	values[3] = text_array(first_errors(batch));
	MemoryContextSwitchTo(caller);
	result = result_row(fcinfo, values, (bool[lengthof(values)]){false});
	batch_destroy(batch);
	return result;
}

Datum
dt_append_rows(PG_FUNCTION_ARGS)
{
	return append(fcinfo, true);
}

Datum
dt_append_bytes(PG_FUNCTION_ARGS)
{
	return append(fcinfo, false);
}
