/*
 * batch.c
 *	  Cut the data of one call into records, and take them through conversion and insertion.
 *
 * A step that refuses a record gives it a Rejection, and the later steps leave that record alone.
 * Only an error that the record itself caused becomes a rejection; any other error ends the whole
 * call.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "pipe/boundary.h"
#include "pipe/csv.h"
#include "pipe/insert.h"
#include "pipe/json.h"
#include "util/attempt.h"

PipeBatch *
batch_create(const Pipe *pipe)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "batch of a pipe", ALLOCSET_DEFAULT_SIZES);
	PipeBatch *batch;

	MemoryContextSwitchTo(context);
	batch = palloc0(sizeof(PipeBatch));
	batch->context = context;
	batch->pipe = pipe;
	batch->target = target_open(pipe, RowExclusiveLock);
	batch->capacity = 64;
	batch->records = palloc(batch->capacity * sizeof(PipeRecord));
	return batch;
}

void
batch_destroy(PipeBatch *batch)
{
	target_close(batch->target);
	MemoryContextSwitchTo(MemoryContextGetParent(batch->context));
	MemoryContextDelete(batch->context);
}

PipeRecord *
batch_add_record(PipeBatch *batch, const char *text, size_t length, int64 position, const BatchFormat *format)
{
	Assert(batch->nrecords <= batch->capacity);
	if (batch->nrecords == MAX_BATCH_RECORDS)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("the batch has more than the limit of %d rows", MAX_BATCH_RECORDS),
				 errhint("Send it in parts.")));
	if (batch->nrecords == batch->capacity)
	{
		batch->capacity *= 2;
		batch->records = repalloc(batch->records, batch->capacity * sizeof(PipeRecord));
	}
	batch->records[batch->nrecords] = (PipeRecord){.text = text, .length = (int) length, .position = position, .format = format};
	return &batch->records[batch->nrecords++];
}

/* batch_split() for JSON Lines and CSV.  Blank lines are counted, but give no record. */
static void
split_lines(PipeBatch *batch, const char *data, size_t size, bool is_decoded, BatchFormat *format, int64 first_line)
{
	int64 line = Max(first_line, 1);
	Boundary boundary;

	for (size_t offset = 0; offset < size; offset += boundary.next, line += boundary.lines)
	{
		CHECK_FOR_INTERRUPTS();

		/* Files that were joined end to end have a byte order mark in the middle. */
		offset += byte_order_mark_length(data + offset, size - offset);
		(void) find_boundary(data + offset, size - offset, format->delimiter, true, &boundary);
		Assert(boundary.length <= boundary.next && offset + boundary.next <= size);
		if (is_blank_record(data + offset, boundary.length, format->delimiter))
			continue;
		if (format->syntax == SYNTAX_CSV && format->header == NULL)
		{
			PipeRecord header = {data + offset, (int) boundary.length, is_decoded, .format = format};

			record_decode(&header);
			format->header = pnstrdup(header.text, header.length);
			if (first_line > 0)
				line = first_line - boundary.lines;
		}
		else
			batch_add_record(batch, data + offset, boundary.length, line, format)->is_decoded = is_decoded;
	}
}

void
batch_split(PipeBatch *batch, const char *data, size_t size, bool is_decoded, BatchFormat *format, int64 first_line)
{
	size_t mark = byte_order_mark_length(data, size);

	Assert(batch->nrecords == 0);
	batch->is_array = format->syntax == SYNTAX_JSON && json_split_array(batch, data + mark, size - mark, format);
	if (!batch->is_array)
		split_lines(batch, data, size, is_decoded, format, first_line);
	for (int i = 0; batch->is_array && i < batch->nrecords; i++)
		batch->records[i].is_decoded = is_decoded;

	/* Check the header now, so that a bad one fails the batch instead of rejecting each record. */
	if (format->header != NULL)
		csv_check_header(batch, format);
}

char *
batch_describe_position(const PipeBatch *batch, int64 position, const char *column)
{
	return psprintf("%s " INT64_FORMAT "%s%s", batch->is_array ? "element" : "line", position,
					column != NULL ? ", column " : "", column != NULL ? column : "");
}

static void
batch_error_callback(void *arg)
{
	const PipeBatch *batch = arg;

	if (batch->record != NULL)
		errcontext("pipe %s, %s", batch->pipe->name,
				   batch_describe_position(batch, batch->record->position, batch->column != NULL ? batch->column->name : NULL));
}

int64
batch_load(PipeBatch *batch)
{
	ErrorContextCallback callback = {error_context_stack, batch_error_callback, batch};
	bool checks_deferred = insert_is_whole_transaction();
	int64 rejected = 0;

	Assert(CurrentMemoryContext == batch->context);
	Assert(batch->record == NULL && batch->inserted == 0);
	error_context_stack = &callback;
	convert_records(batch);
	insert_records(batch, checks_deferred);
	error_context_stack = callback.previous;

	for (int i = 0; i < batch->nrecords; i++)
		rejected += batch->records[i].rejection != NULL;
	return rejected;
}

/*
 * Triggers may raise SQLSTATEs of their own making, so this lists the errors that are not a
 * record's fault.  A record that met one of those errors may well load the next time.
 */
bool
error_is_caused_by_record(const ErrorData *error)
{
	static const char *const other_classes[] = {
		"08", /* connection */
		"0A", /* feature not supported */
		"25", /* transaction state */
		"28", /* authorization */
		"2D", /* transaction termination */
		"3D", /* database name */
		"3F", /* schema name */
		"42", /* syntax, missing objects and privileges */
		"55", /* state of an object */
		"72", /* snapshot too old */
		"F0", /* configuration file */
		"HV", /* foreign data wrapper */
		"XX", /* internal errors and corruption */
	};
	const char *sqlstate = unpack_sql_state(error->sqlerrcode);

	/* A row that violates a policy has the SQLSTATE of a missing grant, so go by where it was raised. */
	if (error->sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE)
		return error->funcname != NULL && strcmp(error->funcname, "ExecWithCheckOptions") == 0;
	if (error_is_interruption(error) || error_is_contention(error) || error_is_shortage(error) ||
		error->sqlerrcode == ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED)
		return false;
	for (size_t i = 0; i < lengthof(other_classes); i++)
		if (strncmp(sqlstate, other_classes[i], 2) == 0)
			return false;
	return true;
}

/* Copy a part of an error, or NULL.  Clip it, as it may quote a long value that the record holds anyway. */
static char *
shortened(const char *text)
{
	const int most = 1000;
	int length = text != NULL ? (int) strlen(text) : 0;

	if (length > most)
		return psprintf("%.*s...", pg_mbcliplen(text, length, most), text);
	return text != NULL ? pstrdup(text) : NULL;
}

void
batch_reject(PipeBatch *batch, PipeRecord *record, ErrorData *error)
{
	Rejection *rejection = palloc(sizeof(Rejection));

	Assert(record >= batch->records && record < batch->records + batch->nrecords);
	Assert(CurrentMemoryContext == batch->context);
	rejection->sqlstate = error->sqlerrcode;
	rejection->message = error->message != NULL ? shortened(error->message) : "";
	rejection->detail = shortened(error->detail);
	rejection->hint = shortened(error->hint);
	rejection->column = batch->column != NULL ? batch->column->name : shortened(error->column_name);
	record->rejection = rejection;
	batch->column = NULL;
	FreeErrorData(error);
}
