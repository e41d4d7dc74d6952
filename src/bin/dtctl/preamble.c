/*
 * preamble.c
 *	  Read what comes before the rows, and learn from it how they are written.
 */
#include "postgres_fe.h"

#include "bin/dtctl/dtctl.h"
#include "bin/dtctl/preamble.h"

/* Where two are equally frequent, the earlier is less likely to be mere punctuation. */
#define DELIMITERS "\t;|,"

static void
consume_record(Input *input, const Boundary *boundary)
{
	input_consume(input, input_place_after(input, boundary->next, boundary->lines));
}

static size_t
span(const char *data, size_t length, const char *characters)
{
	size_t i = 0;

	while (i < length && data[i] != '\0' && strchr(characters, data[i]) != NULL)
		i++;
	return i;
}

/* Returns false if no line is left. */
static bool
skip_blank_lines(Input *input, Boundary *line)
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
has_extension(const Input *input, const char *extension)
{
	const char *dot = input->path != NULL ? strrchr(input->path, '.') : NULL;

	return dot != NULL && pg_strcasecmp(dot + 1, extension) == 0;
}

/* The first line may be a bad one.  Within a quoted field of CSV, the quote would be doubled. */
static bool
has_line_of_json(const Input *input)
{
	for (size_t i = 0; i + 3 < input->length; i++)
		if (memcmp(input->data + i, "\n{\"", 3) == 0 && input->data[i + 3] != '"')
			return true;
	return false;
}

/* An array, or an object that is spread over lines, would be all dead letters. */
static void
refuse_json_document(const Input *input, const char *line, size_t length)
{
	size_t second = 1 + span(line + 1, length - 1, " \t");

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
guess_format(const Input *input, const Dialect *dialect, const Boundary *line)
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

static char
guess_delimiter(const Input *input, const Boundary *line)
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

/* Excel reads a first line such as "sep=;", with or without quotes. */
static char
declared_delimiter(const Input *input, const Boundary *line)
{
	size_t quotes = input->data[0] == '"';

	if (line->length != 5 + 2 * quotes || pg_strncasecmp(input->data + quotes, "sep=", 4) != 0)
		return '\0';
	return input->data[quotes + 4];
}

/* The user separates the names with commas, whatever the file uses. */
static const char *
with_delimiter(const char *names, char delimiter)
{
	char *header = pg_strdup(names);

	for (char *comma = header; strchr(names, delimiter) == NULL && (comma = strchr(comma, ',')) != NULL;)
		*comma = delimiter;
	return header;
}

static void
read_csv_preamble(Input *input, Dialect *dialect, Boundary *line)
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
preamble_read(Input *input, Dialect *dialect)
{
	Boundary line;

	initStringInfo(&dialect->header);
	dialect->options[OPTION_ENCODING] = input_choose_encoding(input, dialect->options[OPTION_ENCODING]);
	input_consume(input, input_place_after(input, byte_order_mark_length(input->data, input->length), 0));
	for (int i = 0; i < dialect->skip_lines && input_peek(input, '\0', &line); i++)
		consume_record(input, &line);
	if (!skip_blank_lines(input, &line))
		return;

	if (dialect->options[OPTION_FORMAT] == NULL)
		dialect->options[OPTION_FORMAT] = guess_format(input, dialect, &line);
	if (strcmp(dialect->options[OPTION_FORMAT], "csv") == 0)
		read_csv_preamble(input, dialect, &line);
}
