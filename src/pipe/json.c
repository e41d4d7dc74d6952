/*
 * json.c
 *	  Read records of JSON, and cut a JSON array into records.
 *
 * The parser calls back for each field of an object, and the field's text goes straight to its
 * column's input function.  No jsonb is built on the way.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "pipe/boundary.h"
#include "pipe/json.h"
#include "util/json.h"

/* The state of reading one object. */
typedef struct JsonRecordReader
{
	Converter *converter;
	bool has_fields; /* the object is not empty */
} JsonRecordReader;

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
json_split_array(PipeBatch *batch, const char *data, size_t size, const BatchFormat *format)
{
	size_t end = skip_spaces(data, 0, size);
	int deepest = 0;

	Assert(batch->nrecords == 0 && format->syntax == SYNTAX_JSON);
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

	/*
	 * Unless the array is all of the data, this is JSON Lines whose first line happens to begin
	 * with a bracket.
	 */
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

/*
 * A JSON number without an exponent or zeros after the point, so that an integer column takes 1.0
 * and 1e0.
 */
static const char *
whole_number(const char *number)
{
	Datum value;

	if (strpbrk(number, ".eE") == NULL)
		return number;
	value = DirectFunctionCall3(numeric_in, CStringGetDatum(number), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	return DatumGetCString(DirectFunctionCall1(numeric_out, DirectFunctionCall1(numeric_trim_scale, value)));
}

/* The value of a field that is not null, and is not a string unless the column is of a JSON type. */
static Datum
field_value(const ScannedJsonField *field, TargetColumn *column)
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
	JsonRecordReader *reader = arg;
	Converter *converter = reader->converter;
	PipeBatch *batch = converter->batch;
	TargetColumn *column = target_match(batch->target, field->name);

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

/* Add each field of the record to the column that it names. */
static void
read_object(Converter *converter, const PipeRecord *record)
{
	JsonRecordReader reader = {converter};

	json_scan_object(record->text, record->length, read_field, &reader);
	if (record->text[skip_spaces(record->text, 0, record->length)] != '{')
		ereport(ERROR, (errcode(ERRCODE_INVALID_TEXT_REPRESENTATION), errmsg("the row is not a JSON object")));

	/* Loading such a record as a row of defaults would hide a mistake. */
	if (reader.has_fields && converter->nfields == 0)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_COLUMN),
				 errmsg("no field of the row names a column of \"%s\"", RelationGetRelationName(converter->batch->target->table)),
				 errhint("To load whole records into one jsonb column, give the pipe a record_column.")));
}

void
json_read_record(Converter *converter, const PipeRecord *record)
{
	TargetColumn *whole = converter->batch->target->record_column;

	Assert(record->is_decoded);
	json_check_nesting(record->text, record->length);
	if (whole == NULL)
		read_object(converter, record);
	else
	{
		convert_begin_field(converter, whole);
		convert_end_field(converter, column_from_text(whole, pnstrdup(record->text, record->length)), false);
	}
}
