/*
 * json.c
 *	  Read records that are JSON objects.
 *
 * PostgreSQL's parser calls back for each field, whose text goes straight to its
 * column's input function.  No jsonb is built on the way.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "pipe/boundary.h"
#include "pipe/json.h"
#include "util/json.h"

typedef struct JsonReader
{
	Converter *converter;
	bool has_fields;
} JsonReader;

static bool
is_json_space(char c)
{
	return c == ' ' || c == '\t' || c == '\n' || c == '\r';
}

static size_t
skip_spaces(const char *data, size_t offset, size_t size)
{
	while (offset < size && is_json_space(data[offset]))
		offset++;
	return offset;
}

bool
json_split_array(Batch *batch, const char *data, size_t size, const Format *format)
{
	size_t end = skip_spaces(data, 0, size);
	int deepest = 0;

	if (end == size || data[end] != '[')
		return false;
	do
	{
		size_t start = skip_spaces(data, end + 1, size);
		size_t last = end = find_json_value_end(data, start, size, &deepest);

		CHECK_FOR_INTERRUPTS();
		while (last > start && is_json_space(data[last - 1]))
			last--;
		if (last > start)
			batch_add_record(batch, data + start, last - start, batch->nrecords + 1, format);
	} while (end < size && data[end] == ',');

	/* Otherwise it is a first line that happens to begin with a bracket. */
	if (end < size && data[end] == ']' && skip_spaces(data, end + 1, size) == size)
		return true;
	batch->nrecords = 0;
	return false;
}

void
json_check_nesting(const char *text, size_t length)
{
	int deepest = 0;

	if (length > MAX_NESTING)
		(void) find_json_value_end(text, 0, length, &deepest);
	if (deepest > MAX_NESTING)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("the row is nested %d levels deep, more than the limit of %d", deepest, MAX_NESTING)));
}

/* JSON does not tell 1 from 1.0 or 1e0. */
static const char *
whole_number(const char *number)
{
	Datum value;

	if (strpbrk(number, ".eE") == NULL)
		return number;
	value = DirectFunctionCall3(numeric_in, CStringGetDatum(number), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	return DatumGetCString(DirectFunctionCall1(numeric_out, DirectFunctionCall1(numeric_trim_scale, value)));
}

static Datum
field_value(const ScannedJsonField *field, Column *column)
{
	bool is_scalar = field->first_token != JSON_TOKEN_OBJECT_START && field->first_token != JSON_TOKEN_ARRAY_START;
	const char *json;

	if (is_scalar && column->kind != COLUMN_JSON)
		return column_from_text(column, column->kind == COLUMN_INTEGER && field->first_token == JSON_TOKEN_NUMBER
											? whole_number(field->scalar)
											: field->scalar);
	json = pnstrdup(field->start, field->end - field->start);
	return column->kind == COLUMN_CONTAINER ? column_from_json(column, json) : column_from_text(column, json);
}

static void
read_field(const ScannedJsonField *field, void *arg)
{
	JsonReader *reader = arg;
	Converter *converter = reader->converter;
	Batch *batch = converter->batch;
	Column *column = target_match(batch->target, field->name);

	reader->has_fields = true;
	if (column == NULL)
		convert_unknown_field(batch, batch->record->format, field->name);
	else if (field->first_token == JSON_TOKEN_NULL)
		convert_text_field(converter, column, NULL);
	else if (field->first_token == JSON_TOKEN_STRING && column->kind != COLUMN_JSON)
		convert_text_field(converter, column, field->scalar);
	else
	{
		convert_begin_field(converter, column);
		convert_end_field(converter, field_value(field, column), false);
	}
}

static void
read_object(Converter *converter, const Record *record)
{
	JsonReader reader = {converter};

	json_scan_object(record->text, record->length, read_field, &reader);
	if (record->text[skip_spaces(record->text, 0, record->length)] != '{')
		ereport(ERROR, (errcode(ERRCODE_INVALID_TEXT_REPRESENTATION), errmsg("the row is not a JSON object")));

	/* Loading it as a row of defaults would hide a mistake. */
	if (reader.has_fields && converter->nfields == 0)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_COLUMN),
				 errmsg("no field of the row names a column of \"%s\"", RelationGetRelationName(converter->batch->target->table)),
				 errhint("To load whole records into one jsonb column, give the pipe a record_column.")));
}

void
json_read_record(Converter *converter, const Record *record)
{
	Column *whole = converter->batch->target->record_column;

	json_check_nesting(record->text, record->length);
	if (whole == NULL)
		read_object(converter, record);
	else
	{
		convert_begin_field(converter, whole);
		convert_end_field(converter, column_from_text(whole, pnstrdup(record->text, record->length)), false);
	}
}
