/*
 * preamble.c
 *	  Read what comes before the rows, and learn from it how they are written.
 *
 * That may be a byte order mark, a title, blank lines, Excel's "sep=" line and a CSV header.
 * Every run reads them, even one that resumes, because the header is sent with each batch.
 */
#include "postgres_fe.h"

#include "bin/dtctl/dtctl.h"
#include "bin/dtctl/preamble.h"

/*
 * The delimiters to guess from.  Of two that are equally frequent the earlier wins, as it is less
 * likely to be punctuation.
 */
#define DELIMITERS "\t;|,"

static void
consume_record(IngestInput *input, const Boundary *boundary)
{
	input_consume(input, input_position_after(input, boundary->next, boundary->lines));
}

/* strspn() for data that is not null-terminated. */
static size_t
span(const char *data, size_t length, const char *characters)
{
	size_t i = 0;

	while (i < length && data[i] != '\0' && strchr(characters, data[i]) != NULL)
		i++;
	return i;
}

/*
 * Consume lines that have only spaces and delimiters, and measure the next line.  Returns false if
 * none is left.
 */
static bool
skip_blank_lines(IngestInput *input, Boundary *line)
{
	while (input_peek(input, '\0', line))
	{
		if (span(input->data, line->length, " \x1A" DELIMITERS) < line->length)
			return true;
		consume_record(input, line);
	}
	return false;
}

static bool
has_extension(const IngestInput *input, const char *extension)
{
	const char *dot = input->path != NULL ? strrchr(input->path, '.') : NULL;

	return dot != NULL && pg_strcasecmp(dot + 1, extension) == 0;
}

/*
 * Does a later line of the buffer begin like a JSON object?  The first line may just be a bad one.
 * Within a quoted field of CSV, the quote after the brace would be doubled.
 */
static bool
has_line_of_json(const IngestInput *input)
{
	for (size_t i = 0; i + 3 < input->length; i++)
		if (memcmp(input->data + i, "\n{\"", 3) == 0 && input->data[i + 3] != '"')
			return true;
	return false;
}

/*
 * Exit if the first line begins a JSON array, or an object that is spread over lines: every line
 * would be rejected.
 */
static void
refuse_json_document(const IngestInput *input, const char *line, size_t length)
{
	size_t second = 1 + span(line + 1, length - 1, " \t");

	Assert(length > 0);
	if ((line[0] != '[' && line[0] != '{') || (second < length && (line[0] == '{' || line[second] != '{')))
		return;
	if (line[0] == '{' && has_line_of_json(input))
		return;
	pg_log_error("%s is a JSON document, and not JSON Lines with one object on each line", input->name);
	pg_log_error_hint("Convert it on the way with jq -c '%s'. If only its first line is bad, give --format=jsonl.",
					  line[0] == '[' ? ".[]" : ".");
	exit(EXIT_BAD_INPUT);
}

static const char *
guess_format(const IngestInput *input, const InputDialect *dialect, const Boundary *line)
{
	size_t indent = span(input->data, line->length, " \t");

	if (dialect->options[OPTION_DELIMITER] != NULL || dialect->options[OPTION_HEADER] != NULL)
		return "csv";
	refuse_json_document(input, input->data + indent, line->length - indent);
	if (input->data[indent] == '{' || has_extension(input, "jsonl") || has_extension(input, "ndjson") ||
		has_extension(input, "json"))
		return "jsonl";
	return has_extension(input, "csv") || has_extension(input, "tsv") || !has_line_of_json(input) ? "csv" : "jsonl";
}

/* The delimiter that is most frequent in the line, outside quotes. */
static char
guess_delimiter(const IngestInput *input, const Boundary *line)
{
	char best = has_extension(input, "tsv") ? '\t' : ',';
	size_t most = 0;

	for (const char *candidate = DELIMITERS; *candidate != '\0'; candidate++)
	{
		bool is_quoted = false;
		size_t count = 0;

		for (size_t i = 0; i < line->length; i++)
		{
			is_quoted ^= input->data[i] == '"';
			count += !is_quoted && input->data[i] == *candidate;
		}
		if (count > most)
			best = *candidate;
		most = Max(most, count);
	}
	return best;
}

/*
 * The delimiter that a line such as "sep=;" declares for Excel, with or without quotes. 0 for any
 * other line.
 */
static char
declared_delimiter(const IngestInput *input, const Boundary *line)
{
	size_t quotes = input->data[0] == '"';

	if (line->length != 5 + 2 * quotes || pg_strncasecmp(input->data + quotes, "sep=", 4) != 0)
		return '\0';
	return input->data[quotes + 4];
}

/*
 * The value of --header with the file's delimiter, as the user may separate the names with commas
 * whatever that is.
 */
static const char *
with_delimiter(const char *names, char delimiter)
{
	char *header = pg_strdup(names);

	for (char *comma = header; strchr(names, delimiter) == NULL && (comma = strchr(comma, ',')) != NULL;)
		*comma = delimiter;
	return header;
}

static void
read_csv_preamble(IngestInput *input, InputDialect *dialect, Boundary *line)
{
	const char **options = dialect->options;
	bool has_more = true;

	if ((dialect->delimiter = declared_delimiter(input, line)) != '\0')
	{
		consume_record(input, line);
		has_more = skip_blank_lines(input, line);
	}
	if (options[OPTION_DELIMITER] != NULL)
		dialect->delimiter = options[OPTION_DELIMITER][0];
	else if (dialect->delimiter == '\0')
		dialect->delimiter = guess_delimiter(input, line);
	options[OPTION_DELIMITER] = psprintf("%c", dialect->delimiter);

	if (options[OPTION_HEADER] != NULL)
		options[OPTION_HEADER] = with_delimiter(options[OPTION_HEADER], dialect->delimiter);
	else if (has_more && input_peek(input, dialect->delimiter, line))
	{
		appendBinaryStringInfo(&dialect->header, input->data, (int) line->length);
		appendStringInfoChar(&dialect->header, '\n');
		consume_record(input, line);
	}
}

void
preamble_read(IngestInput *input, InputDialect *dialect)
{
	Boundary line;

	initStringInfo(&dialect->header);
	dialect->options[OPTION_ENCODING] = input_choose_encoding(input, dialect->options[OPTION_ENCODING]);
	input_consume(input, input_position_after(input, byte_order_mark_length(input->data, input->length), 0));
	for (int i = 0; i < dialect->skip_lines && input_peek(input, '\0', &line); i++)
		consume_record(input, &line);
	if (!skip_blank_lines(input, &line))
		return;

	if (dialect->options[OPTION_FORMAT] == NULL)
		dialect->options[OPTION_FORMAT] = guess_format(input, dialect, &line);
	if (strcmp(dialect->options[OPTION_FORMAT], "csv") == 0)
		read_csv_preamble(input, dialect, &line);
}
