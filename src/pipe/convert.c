/*
 * convert.c
 *	  Turn records into values of the target's columns.
 *
 * An input function refuses a value by raising an error, so conversion runs in a subtransaction,
 * and begins another after each bad record.  These subtransactions write nothing and so take no
 * transaction IDs.  The values are in the batch's memory context, and outlive a rollback.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "pipe/boundary.h"
#include "pipe/csv.h"
#include "pipe/json.h"
#include "pipe/lenient_input.h"
#include "util/attempt.h"

#define MAX_IGNORED_FIELDS 20

void
rejection_raise(const Rejection *rejection)
{
	ereport(ERROR,
			(errcode(rejection->sqlstate),
			 errmsg_internal("%s", rejection->message),
			 rejection->detail != NULL ? errdetail_internal("%s", rejection->detail) : 0,
			 rejection->hint != NULL ? errhint("%s", rejection->hint) : 0));
}

void
ambiguity_note(Converter *converter, Ambiguity *ambiguity, const Rejection *cause)
{
	const PipeBatch *batch = converter->batch;

	Assert(batch->record != NULL && cause->hint != NULL);
	if (ambiguity->record != NULL)
		return;
	ambiguity->record = batch->record;
	ambiguity->cause = (Rejection){cause->sqlstate, MemoryContextStrdup(batch->context, cause->message),
								   .hint = MemoryContextStrdup(batch->context, cause->hint),
								   .column = batch->column != NULL ? batch->column->name : NULL};
}

void
ambiguity_raise(Converter *converter, Ambiguity *ambiguity, const Rejection *cause)
{
	ambiguity_note(converter, ambiguity, cause);
	rejection_raise(cause);
}

/* Fail the whole batch if a record has shown the ambiguity and no record has refuted it. */
static void
stop_if_unrefuted(const PipeBatch *batch, const Ambiguity *ambiguity)
{
	Rejection stop = ambiguity->cause;

	if (ambiguity->record == NULL || ambiguity->is_refuted)
		return;
	stop.message = psprintf("%s: %s", batch_describe_position(batch, ambiguity->record->position, stop.column), stop.message);
	rejection_raise(&stop);
}

/* Why the record is not valid in its format's encoding, or NULL if it is valid. */
static Rejection *
check_encoding(const PipeRecord *record)
{
	int encoding = record->format->encoding;
	int valid = pg_encoding_verifymbstr(encoding, record->text, record->length);
	Rejection *rejection;

	if (valid == record->length)
		return NULL;
	rejection = palloc0(sizeof(Rejection));
	rejection->sqlstate = ERRCODE_CHARACTER_NOT_IN_REPERTOIRE;
	rejection->message = psprintf("byte 0x%02x is not valid in encoding \"%s\"", (unsigned char) record->text[valid],
								  pg_encoding_to_char(encoding));
	rejection->hint = "Name the encoding with the option \"encoding\", as in dtctl ingest --encoding=WIN1252.";
	return rejection;
}

/* Convert a record that check_encoding() has passed to the database's encoding. */
static void
recode(PipeRecord *record)
{
	Assert(!record->is_decoded);
	if (record->format->encoding != GetDatabaseEncoding())
	{
		const char *text = pg_any_to_server(record->text, record->length, record->format->encoding);

		if (text != record->text)
			record->length = (int) strlen(text);
		record->text = text;
	}
	record->is_decoded = true;
}

void
record_decode(PipeRecord *record)
{
	const Rejection *rejection;

	if (record->is_decoded)
		return;
	if ((rejection = check_encoding(record)) != NULL)
		rejection_raise(rejection);
	recode(record);
}

/*
 * Like record_decode(), but an invalid byte also suggests that the option "encoding" is missing.
 * That holds only for CSV, which is in whatever encoding its writer chose, as JSON is UTF-8 by
 * definition.  A valid character beyond ASCII refutes it.
 */
static void
decode_noting_ambiguity(Converter *converter, PipeRecord *record)
{
	Ambiguity *ambiguity = &converter->encoding_ambiguity;
	const Rejection *rejection = check_encoding(record);

	ambiguity->is_refuted |= record->format->encoding_is_given || record->format->syntax != SYNTAX_CSV;
	if (rejection != NULL)
		ambiguity_raise(converter, ambiguity, rejection);
	for (int i = 0; i < record->length && !ambiguity->is_refuted; i++)
		ambiguity->is_refuted = IS_HIGHBIT_SET(record->text[i]) != 0;
	recode(record);
}

void
convert_begin_field(Converter *converter, TargetColumn *column)
{
	int *last_set = &converter->last_set[column->attribute->attnum - 1];

	Assert(converter->batch->column == NULL);
	Assert(!column->attribute->attisdropped);
	converter->batch->column = column;
	if (*last_set == converter->next + 1)
		ereport(ERROR, (errcode(ERRCODE_DUPLICATE_COLUMN), errmsg("two fields name column \"%s\"", column->name)));
	*last_set = converter->next + 1;
	column_require_writable(column);
}

void
convert_end_field(Converter *converter, Datum value, bool isnull)
{
	PipeBatch *batch = converter->batch;
	const FormData_pg_attribute *attribute = batch->column->attribute;

	Assert(converter->nfields < batch->target->ncolumns);
	Assert(converter->last_set[attribute->attnum - 1] == converter->next + 1);
	if (!isnull && !attribute->attbyval)
	{
		MemoryContext caller = MemoryContextSwitchTo(batch->context);

		value = datumCopy(value, false, attribute->attlen);
		MemoryContextSwitchTo(caller);
	}
	converter->fields[converter->nfields++] = (RecordField){value, (int16) (attribute->attnum - 1), isnull};
	batch->column = NULL;
}

void
convert_text_field(Converter *converter, TargetColumn *column, const char *text)
{
	convert_begin_field(converter, column);
	if (text != NULL)
		text = lenient_input_normalize(converter, column, text);
	convert_end_field(converter, column_from_text(column, text), text == NULL);
}

void
convert_unknown_field(PipeBatch *batch, const BatchFormat *format, const char *name)
{
	MemoryContext caller;
	ListCell *cell;

	if (format->rejects_unknown_fields)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_COLUMN), errmsg("field \"%s\" names no column", name)));
	if (list_length(batch->ignored_fields) == MAX_IGNORED_FIELDS)
		return;
	foreach(cell, batch->ignored_fields)
		if (strcmp(lfirst(cell), name) == 0)
			return;
	caller = MemoryContextSwitchTo(batch->context);
	batch->ignored_fields = lappend(batch->ignored_fields, pstrdup(name));
	MemoryContextSwitchTo(caller);
}

/* Set the record's fields, or raise an error. */
static void
convert_record(Converter *converter, PipeRecord *record)
{
	PipeBatch *batch = converter->batch;

	Assert(record->fields == NULL && record->rejection == NULL);
	batch->record = record;
	if (!record->is_decoded)
		decode_noting_ambiguity(converter, record);
	if (record->length > MAX_RECORD_MB * MEGABYTE)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("the row has %d bytes, more than the limit of %d MB", record->length, MAX_RECORD_MB)));

	MemoryContextReset(converter->scratch);
	MemoryContextSwitchTo(converter->scratch);
	converter->nfields = 0;
	if (record->format->syntax == SYNTAX_CSV)
		csv_read_record(converter, record);
	else
		json_read_record(converter, record);
	MemoryContextSwitchTo(batch->context);

	record->nfields = (int16) converter->nfields;
	record->fields = palloc(converter->nfields * sizeof(RecordField));
	memcpy(record->fields, converter->fields, converter->nfields * sizeof(RecordField));
}

/* Convert the records from converter->next on.  After an error, "next" is the record that raised it. */
static void
convert_remaining(void *arg)
{
	Converter *converter = arg;

	for (; converter->next < converter->batch->nrecords; converter->next++)
	{
		CHECK_FOR_INTERRUPTS();
		convert_record(converter, &converter->batch->records[converter->next]);
	}
}

/*
 * Did the record cause this error of conversion?  No trigger runs here, so a syntax error, an
 * unknown name or an unsupported feature is in the record too.
 */
static bool
is_bad_input(const ErrorData *error)
{
	return error_is_caused_by_record(error) ||
		   (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION &&
			error->sqlerrcode != ERRCODE_INSUFFICIENT_PRIVILEGE) ||
		   error->sqlerrcode == ERRCODE_FEATURE_NOT_SUPPORTED;
}

void
convert_records(PipeBatch *batch)
{
	int ncolumns = batch->target->ncolumns;
	Converter converter = {
		.batch = batch,
		.scratch = AllocSetContextCreate(batch->context, "record of a pipe", ALLOCSET_DEFAULT_SIZES),
		.fields = palloc(ncolumns * sizeof(RecordField)),
		.last_set = palloc0(ncolumns * sizeof(int)),
		.date_ambiguities = palloc0(ncolumns * sizeof(Ambiguity))};
	ErrorData *error;

	if (batch->aborts)
		convert_remaining(&converter);
	while (converter.next < batch->nrecords && (error = attempt_subtransaction(convert_remaining, &converter)) != NULL)
	{
		if (!is_bad_input(error) || converter.next == batch->nrecords)
			ReThrowError(error);
		batch_reject(batch, &batch->records[converter.next++], error);
	}
	Assert(converter.next == batch->nrecords);
	csv_close(converter.csv);
	MemoryContextDelete(converter.scratch);
	batch->record = NULL;

	if (!batch->stop_if_ambiguous)
		return;
	stop_if_unrefuted(batch, &converter.encoding_ambiguity);

	/* One row of the wrong length says nothing against the header. */
	if (batch->nrecords > 1)
		stop_if_unrefuted(batch, &converter.shape_ambiguity);
	stop_if_unrefuted(batch, &converter.decimal_ambiguity);
	for (int i = 0; i < ncolumns; i++)
		stop_if_unrefuted(batch, &converter.date_ambiguities[i]);
}
