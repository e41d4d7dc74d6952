/*
 * convert.c
 *	  Turn records into values of the target's columns.
 *
 * An input function refuses a value by raising an error, so this runs in a
 * subtransaction, and begins another after each bad record.  They write nothing
 * and so take no transaction IDs, and the values outlive their rollback.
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
doubt_note(Converter *converter, Doubt *doubt, const Rejection *cause)
{
	const Batch *batch = converter->batch;

	if (doubt->record != NULL)
		return;
	doubt->record = batch->record;
	doubt->cause = (Rejection){cause->sqlstate, MemoryContextStrdup(batch->context, cause->message),
							   .hint = MemoryContextStrdup(batch->context, cause->hint),
							   .column = batch->column != NULL ? batch->column->name : NULL};
}

void
doubt_raise(Converter *converter, Doubt *doubt, const Rejection *cause)
{
	doubt_note(converter, doubt, cause);
	rejection_raise(cause);
}

static void
stop_for_doubt(const Batch *batch, const Doubt *doubt)
{
	Rejection stop = doubt->cause;

	if (doubt->record == NULL || doubt->is_refuted)
		return;
	stop.message = psprintf("%s: %s", batch_place(batch, doubt->record->position, stop.column), stop.message);
	rejection_raise(&stop);
}

/* NULL if the record is valid in its encoding. */
static Rejection *
check_encoding(const Record *record)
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

static void
recode(Record *record)
{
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
record_decode(Record *record)
{
	const Rejection *rejection;

	if (record->is_decoded)
		return;
	if ((rejection = check_encoding(record)) != NULL)
		rejection_raise(rejection);
	recode(record);
}

/* JSON is UTF-8 by definition, while CSV is whatever the program that saved it liked. */
static void
decode_with_doubt(Converter *converter, Record *record)
{
	Doubt *doubt = &converter->encoding_doubt;
	const Rejection *rejection = check_encoding(record);

	doubt->is_refuted |= record->format->encoding_is_given || record->format->syntax != SYNTAX_CSV;
	if (rejection != NULL)
		doubt_raise(converter, doubt, rejection);
	for (int i = 0; i < record->length && !doubt->is_refuted; i++)
		doubt->is_refuted = IS_HIGHBIT_SET(record->text[i]) != 0;
	recode(record);
}

void
convert_begin_field(Converter *converter, Column *column)
{
	int *last_set = &converter->last_set[column->attribute->attnum - 1];

	converter->batch->column = column;
	if (*last_set == converter->next + 1)
		ereport(ERROR, (errcode(ERRCODE_DUPLICATE_COLUMN), errmsg("two fields name column \"%s\"", column->name)));
	*last_set = converter->next + 1;
	column_require_writable(column);
}

void
convert_end_field(Converter *converter, Datum value, bool isnull)
{
	Batch *batch = converter->batch;
	const FormData_pg_attribute *attribute = batch->column->attribute;

	if (!isnull && !attribute->attbyval)
	{
		MemoryContext caller = MemoryContextSwitchTo(batch->context);

		value = datumCopy(value, false, attribute->attlen);
		MemoryContextSwitchTo(caller);
	}
	converter->fields[converter->nfields++] = (Field){value, (int16) (attribute->attnum - 1), isnull};
	batch->column = NULL;
}

void
convert_text_field(Converter *converter, Column *column, const char *text)
{
	convert_begin_field(converter, column);
	if (text != NULL)
		text = lenient_input_normalize(converter, column, text);
	convert_end_field(converter, column_from_text(column, text), text == NULL);
}

void
convert_unknown_field(Batch *batch, const Format *format, const char *name)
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

static void
convert_record(Converter *converter, Record *record)
{
	Batch *batch = converter->batch;

	batch->record = record;
	if (!record->is_decoded)
		decode_with_doubt(converter, record);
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
	record->fields = palloc(converter->nfields * sizeof(Field));
	memcpy(record->fields, converter->fields, converter->nfields * sizeof(Field));
}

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

/* Here a syntax error or an unknown name is in the record, and not in a trigger's code. */
static bool
is_bad_input(const ErrorData *error)
{
	return error_is_the_records(error) ||
		   (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION &&
			error->sqlerrcode != ERRCODE_INSUFFICIENT_PRIVILEGE) ||
		   error->sqlerrcode == ERRCODE_FEATURE_NOT_SUPPORTED;
}

void
convert_records(Batch *batch)
{
	int ncolumns = batch->target->ncolumns;
	Converter converter = {
		.batch = batch,
		.scratch = AllocSetContextCreate(batch->context, "record of a pipe", ALLOCSET_DEFAULT_SIZES),
		.fields = palloc(ncolumns * sizeof(Field)),
		.last_set = palloc0(ncolumns * sizeof(int)),
		.date_doubts = palloc0(ncolumns * sizeof(Doubt))};
	ErrorData *error;

	if (batch->aborts)
		convert_remaining(&converter);
	while (converter.next < batch->nrecords && (error = attempt_subtransaction(convert_remaining, &converter)) != NULL)
	{
		if (!is_bad_input(error) || converter.next == batch->nrecords)
			ReThrowError(error);
		batch_reject(batch, &batch->records[converter.next++], error);
	}
	csv_close(converter.csv);
	MemoryContextDelete(converter.scratch);
	batch->record = NULL;

	if (!batch->stop_if_ambiguous)
		return;
	stop_for_doubt(batch, &converter.encoding_doubt);

	/* One row of the wrong length says nothing against the header. */
	if (batch->nrecords > 1)
		stop_for_doubt(batch, &converter.shape_doubt);
	stop_for_doubt(batch, &converter.decimal_doubt);
	for (int i = 0; i < ncolumns; i++)
		stop_for_doubt(batch, &converter.date_doubts[i]);
}
