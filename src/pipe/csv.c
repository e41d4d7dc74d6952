/*
 * csv.c
 *	  Read records of CSV, whose fields are named by a header.
 *
 * COPY's parser finds the fields.  That parser cannot go on after an error, and takes only one
 * kind of line end, so it is fed one well-formed record at a time.
 */
#include "postgres.h"

#include "commands/copy.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "utils/json.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "pipe/boundary.h"
#include "pipe/csv.h"

#define MAX_FIELDS 10000

#define HEADER_HINT                                                                       \
	"If a title comes before the header, pass over it with dtctl ingest --skip-lines=N. " \
	"If there is no header, give one with --header=NAME,NAME. Name another delimiter with --delimiter."

/* Reads the records of one format. */
struct CsvReader
{
	MemoryContext context;
	const BatchFormat *format;
	CopyFromState parser;

	/* The header, up to its last name. */
	int nnames;
	char **names;
	TargetColumn **columns; /* for each name, the column or NULL; not set if the pipe has a record column */
	bool is_padded;			/* the names have spaces around them, so the values are trimmed too */
};

/*
 * The text that the parser has yet to read.  It is static because COPY's callback has no argument
 * for it.
 */
static StringInfo unread;

static int
feed_parser(void *buffer, int least, int most)
{
	int count = Min(most, unread->len - unread->cursor);

	memcpy(buffer, unread->data + unread->cursor, count);
	unread->cursor += count;
	return count;
}

static void
append_quoted(StringInfo out, const char *text, size_t length)
{
	appendStringInfoChar(out, '"');
	for (size_t i = 0; i < length; i++)
	{
		if (text[i] == '"')
			appendStringInfoChar(out, '"');
		appendStringInfoChar(out, text[i]);
	}
	appendStringInfoChar(out, '"');
}

/*
 * Append a record, and quote each field that has a quote in its middle.  COPY would take the quote
 * in 5" disk to open a quotation, while spreadsheets take it as a character.
 */
static void
append_with_inner_quotes(StringInfo out, const char *text, size_t length, char delimiter)
{
	for (size_t start = 0, end; start < length; start = end + 1)
	{
		bool is_quoted;

		for (end = start; end < length && text[end] == ' ';)
			end++;
		is_quoted = end < length && text[end] == '"';
		if (is_quoted)
			end = find_closing_quote(text, end, length);
		while (end < length && text[end] != delimiter)
			end++;
		if (!is_quoted && memchr(text + start, '"', end - start) != NULL)
			append_quoted(out, text + start, end - start);
		else
			appendBinaryStringInfo(out, text + start, (int) (end - start));
		if (end < length)
			appendStringInfoChar(out, delimiter);
	}
}

/*
 * Split one record, and return the number of fields.  They are valid until the next call.  An
 * empty field without quotes is NULL.
 */
static int
split_fields(CsvReader *reader, const char *text, size_t length, char ***fields)
{
	StringInfoData line;
	Boundary boundary;
	int count;

	(void) find_boundary(text, length, reader->format->delimiter, true, &boundary);
	if (boundary.has_broken_quote)
		ereport(ERROR,
				(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				 errmsg("a field that begins with a quote does not end with one"),
				 errhint("A quote within a quoted field is written twice.")));
	if (boundary.next < length)
		ereport(ERROR, (errcode(ERRCODE_BAD_COPY_FILE_FORMAT), errmsg("the text holds more than one row")));

	initStringInfo(&line);
	if (boundary.length == 2 && memcmp(text, "\\.", 2) == 0)
		append_quoted(&line, text, 2); /* unquoted, it ends COPY's data */
	else if (boundary.has_inner_quote)
		append_with_inner_quotes(&line, text, boundary.length, reader->format->delimiter);
	else
		appendBinaryStringInfo(&line, text, (int) boundary.length);
	appendStringInfoChar(&line, '\n');

	unread = &line;
	if (!NextCopyFromRawFields(reader->parser, fields, &count))
		elog(ERROR, "the parser of CSV took a record for the end of its data");
	unread = NULL;
	return count;
}

/* Remove spaces and tabs from both ends, in place. */
static char *
trimmed(char *text)
{
	size_t length;

	text += strspn(text, " \t");
	for (length = strlen(text); length > 0 && (text[length - 1] == ' ' || text[length - 1] == '\t');)
		text[--length] = '\0';
	return text;
}

static bool
is_empty(const char *field)
{
	return field == NULL || field[strspn(field, " \t")] == '\0';
}

static void
read_names(CsvReader *reader)
{
	char **fields;
	int count = split_fields(reader, reader->format->header, strlen(reader->format->header), &fields);

	while (count > 0 && is_empty(fields[count - 1]))
		count--;
	if (count > MAX_FIELDS)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("the header has %d fields, more than the limit of %d", count, MAX_FIELDS)));
	reader->nnames = count;
	reader->names = palloc0(count * sizeof(char *));
	for (int i = 0; i < count; i++)
	{
		reader->is_padded |= fields[i] != NULL && (fields[i][0] == ' ' || fields[i][Max(strlen(fields[i]), 1) - 1] == ' ');
		reader->names[i] = fields[i] != NULL ? trimmed(pstrdup(fields[i])) : "";
	}
}

static void
refuse_header(const CsvReader *reader, const char *problem)
{
	const char *header = reader->format->header;

	ereport(ERROR,
			(errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
			 errmsg("the header %s", problem),
			 errdetail("It reads: %.*s", pg_mbcliplen(header, (int) strlen(header), 200), header),
			 errhint(HEADER_HINT)));
}

/* Match a name with underscores for its spaces and hyphens, as people write "Order Date" for order_date. */
static TargetColumn *
match_words(const PipeTarget *target, const char *name)
{
	char *joined = pstrdup(name);

	for (char *gap = joined; (gap = strpbrk(gap, " -")) != NULL;)
		*gap = '_';
	return target_match(target, joined);
}

/* Set reader->columns.  Raises an error if the header names no column, or one column twice. */
static void
match_names(CsvReader *reader, PipeBatch *batch)
{
	Bitmapset *matched = NULL;

	reader->columns = palloc0(reader->nnames * sizeof(TargetColumn *));
	for (int i = 0; i < reader->nnames; i++)
	{
		TargetColumn *column = target_match(batch->target, reader->names[i]);

		if (column == NULL && (column = match_words(batch->target, reader->names[i])) == NULL)
			continue;
		reader->columns[i] = column;
		if (bms_is_member(column->attribute->attnum, matched))
			ereport(ERROR, (errcode(ERRCODE_DUPLICATE_COLUMN), errmsg("the header names column \"%s\" twice", column->name)));
		matched = bms_add_member(matched, column->attribute->attnum);
		column_require_writable(column);
	}
	if (matched == NULL)
		refuse_header(reader, psprintf("names no column of \"%s\"", RelationGetRelationName(batch->target->table)));
	for (int i = 0; i < reader->nnames; i++)
		if (reader->columns[i] == NULL)
			convert_unknown_field(batch, reader->format, reader->names[i]);
}

/*
 * For a pipe with a record column, where a second field of one name would replace the first in the
 * jsonb.
 */
static void
require_distinct_names(const CsvReader *reader)
{
	for (int i = 0; i < reader->nnames; i++)
		for (int j = 0; j < i; j++)
			if (strcmp(reader->names[i], reader->names[j]) == 0)
				refuse_header(reader, psprintf("has two fields named \"%s\"", reader->names[i]));
}

static DefElem *
copy_option(char *name, const char *value)
{
	return makeDefElem(name, (Node *) makeString(pstrdup(value)), -1);
}

/*
 * Make a reader, and check the format's header.  The reader's memory context moves under the
 * batch's only at the end, so that after an error it is freed with the caller's.
 */
static CsvReader *
csv_open(PipeBatch *batch, const BatchFormat *format)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "reader of CSV", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	CsvReader *reader = palloc0(sizeof(CsvReader));
	List *options = list_make3(copy_option("format", "csv"),
							   copy_option("delimiter", psprintf("%c", format->delimiter)),
							   copy_option("encoding", GetDatabaseEncodingName()));

	Assert(format->syntax == SYNTAX_CSV && format->header != NULL);
	reader->context = context;
	reader->format = format;
	reader->parser = BeginCopyFrom(NULL, batch->target->table, NULL, NULL, false, feed_parser, NIL, options);
	read_names(reader);
	if (batch->target->record_column == NULL)
		match_names(reader, batch);
	else
		require_distinct_names(reader);
	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(context, batch->context);
	return reader;
}

void
csv_close(CsvReader *reader)
{
	if (reader == NULL)
		return;
	EndCopyFrom(reader->parser);
	MemoryContextDelete(reader->context);
}

void
csv_check_header(PipeBatch *batch, const BatchFormat *format)
{
	csv_close(csv_open(batch, format));
}

/*
 * Raise an error unless the record has a field for each name of the header, or if it repeats the
 * header.  Empty fields past the last name are allowed: they are a spreadsheet's unused columns.
 */
static void
check_shape(Converter *converter, char **fields, int count)
{
	const CsvReader *reader = converter->csv;
	int same = 0;

	while (count > reader->nnames && is_empty(fields[count - 1]))
		count--;
	if (count != reader->nnames)
	{
		Rejection cause = {ERRCODE_BAD_COPY_FILE_FORMAT,
						   psprintf("the row has %d field%s, and the header has %d", count, count == 1 ? "" : "s", reader->nnames),
						   .hint = HEADER_HINT};

		if (count > reader->nnames && reader->format->delimiter == ',')
			cause.hint = HEADER_HINT " Values with a decimal comma need quotes around them, and --decimal=comma.";
		ambiguity_note(converter, &converter->shape_ambiguity, &cause);
		cause.hint = count > reader->nnames ? "A value that holds the delimiter needs quotes." : NULL;
		rejection_raise(&cause);
	}
	converter->shape_ambiguity.is_refuted = true;

	/* In a file of one column, a row that equals the header may as well be a value. */
	while (same < count && strcmp(fields[same] != NULL ? fields[same] : "", reader->names[same]) == 0)
		same++;
	if (same == count && count > 1)
		ereport(ERROR, (errcode(ERRCODE_BAD_COPY_FILE_FORMAT), errmsg("the row repeats the header")));
}

/* The value of a field, trimmed if the file is padded, or NULL for a null. */
static const char *
field_text(const CsvReader *reader, char *field)
{
	const char *null_marker = reader->format->null_marker;

	if (field != NULL && reader->is_padded)
	{
		field = trimmed(field);
		if (field[0] == '\0')
			return NULL;
	}
	return field != NULL && null_marker != NULL && strcmp(field, null_marker) == 0 ? NULL : field;
}

static char *
as_json_object(const CsvReader *reader, char **fields)
{
	StringInfoData json;

	initStringInfo(&json);
	appendStringInfoChar(&json, '{');
	for (int i = 0; i < reader->nnames; i++)
	{
		const char *text = field_text(reader, fields[i]);

		appendStringInfoString(&json, i > 0 ? ", " : "");
		escape_json(&json, reader->names[i]);
		appendStringInfoString(&json, text != NULL ? ": " : ": null");
		if (text != NULL)
			escape_json(&json, text);
	}
	appendStringInfoChar(&json, '}');
	return json.data;
}

/*
 * The converter's reader, replaced if it is for another format, as can happen in a replay of dead
 * letters.
 */
static CsvReader *
reader_for(Converter *converter, const BatchFormat *format)
{
	if (converter->csv != NULL && converter->csv->format == format)
		return converter->csv;
	csv_close(converter->csv);
	converter->csv = NULL;
	if (format->header == NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("a row of CSV needs the option \"header\"")));
	return converter->csv = csv_open(converter->batch, format);
}

void
csv_read_record(Converter *converter, const PipeRecord *record)
{
	CsvReader *reader = reader_for(converter, record->format);
	TargetColumn *whole = converter->batch->target->record_column;
	char **fields;
	int count = split_fields(reader, record->text, record->length, &fields);

	Assert(record->is_decoded);
	check_shape(converter, fields, count);
	if (whole != NULL)
	{
		convert_text_field(converter, whole, as_json_object(reader, fields));
		return;
	}
	for (int i = 0; i < reader->nnames; i++)
	{
		TargetColumn *column = reader->columns[i];
		const char *text = column != NULL ? field_text(reader, fields[i]) : NULL;

		/* Programs that quote every field write a missing number as "". */
		if (column != NULL)
			convert_text_field(converter, column, column->kind != COLUMN_TEXT && is_empty(text) ? NULL : text);
	}
}
