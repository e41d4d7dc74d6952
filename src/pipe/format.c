/*
 * format.c
 *	  Parse and print the options that say how a batch is written.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "catalog/label.h"
#include "pipe/format.h"
#include "util/json.h"

/*
 * The values of the options, indexed by their enums.  An empty word stands for a value that cannot
 * be chosen.
 */
static const char *const syntaxes[] = {"json", "jsonl", "csv", NULL};
static const char *const date_orders[] = {"", "dmy", "mdy", "ymd", NULL};
static const char *const decimal_marks[] = {"", "point", "comma", NULL};
static const char *const unknown_field_rules[] = {"ignore", "reject", NULL};

static void
refuse_value(const char *option, const char *value, const char *advice)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("invalid value for option \"%s\": \"%s\"", option, value),
			 errhint("Use %s.", advice)));
}

/*
 * The index of "value" in "words", which ends with NULL.  Raises an error that lists the words if
 * it is not there.
 */
static int
choose(const char *option, const char *value, const char *const *words)
{
	StringInfoData advice;

	initStringInfo(&advice);
	for (int i = 0; words[i] != NULL; i++)
	{
		if (words[i][0] == '\0')
			continue;
		if (pg_strcasecmp(value, words[i]) == 0)
			return i;
		if (advice.len > 0)
			appendStringInfoString(&advice, words[i + 1] != NULL ? ", " : " or ");
		appendStringInfo(&advice, "\"%s\"", words[i]);
	}
	refuse_value(option, value, advice.data);
	return 0;
}

static void
set_encoding(BatchFormat *format, const char *value)
{
	/* Windows calls its code pages CP1252 and so on. */
	format->encoding = pg_char_to_encoding(pg_strncasecmp(value, "cp", 2) == 0 ? psprintf("win%s", value + 2) : value);
	format->encoding_is_given = true;
	if (format->encoding < 0)
		refuse_value("encoding", value, "one of PostgreSQL's encodings, such as UTF8, WIN1252 or LATIN1");
}

static void
set_option(BatchFormat *format, const char *option, const char *value)
{
	if (strcmp(option, "format") == 0)
		format->syntax = choose(option, value, syntaxes);
	else if (strcmp(option, "delimiter") == 0)
	{
		if (strlen(value) != 1 || strchr("\"\r\n ", value[0]) != NULL || IS_HIGHBIT_SET(value[0]))
			refuse_value(option, value, "one ASCII character that is no quote, space or line end");
		format->delimiter = value[0];
	}
	else if (strcmp(option, "header") == 0)
		format->header = value;
	else if (strcmp(option, "null") == 0)
		format->null_marker = value;
	else if (strcmp(option, "date_order") == 0)
		format->date_order = choose(option, value, date_orders);
	else if (strcmp(option, "decimal") == 0)
		format->decimal = choose(option, value, decimal_marks);
	else if (strcmp(option, "encoding") == 0)
		set_encoding(format, value);
	else if (strcmp(option, "unknown_fields") == 0)
		format->rejects_unknown_fields = choose(option, value, unknown_field_rules);
	else
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("unrecognized option \"%s\"", option),
				 errhint("The options are format, delimiter, header, null, date_order, decimal, encoding and unknown_fields.")));
}

static void
refuse_options(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("options must be a JSON object whose values are strings")));
}

static void
set_options(BatchFormat *format, Jsonb *options)
{
	const Json *object = json_of(options);
	ListCell *cell;

	if (!json_is(object, "object"))
		refuse_options();
	foreach(cell, json_members(object))
	{
		const JsonMember *option = lfirst(cell);
		const char *value = json_string(option->value);

		if (value != NULL)
			set_option(format, option->key, value);
		else if (!json_is(option->value, "null"))
			refuse_options();
	}
}

BatchFormat *
format_parse(Jsonb *options)
{
	BatchFormat *format = palloc0(sizeof(BatchFormat));

	format->encoding = PG_UTF8;
	if (options != NULL)
		set_options(format, options);
	if (format->syntax != SYNTAX_CSV && (format->delimiter != '\0' || format->header != NULL || format->null_marker != NULL))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("the options delimiter, header and null apply only to the format \"csv\"")));
	if (format->syntax == SYNTAX_CSV && format->delimiter == '\0')
		format->delimiter = ',';
	return format;
}

char *
format_to_json(const BatchFormat *format)
{
	StringInfoData json;

	Assert((format->syntax == SYNTAX_CSV) == (format->delimiter != '\0'));
	initStringInfo(&json);
	label_append(&json, "", "format", syntaxes[format->syntax]);
	label_append(&json, "", "delimiter", format->delimiter != '\0' ? psprintf("%c", format->delimiter) : NULL);
	label_append(&json, "", "header", format->header);
	label_append(&json, "", "null", format->null_marker);
	label_append(&json, "", "date_order", format->date_order != DATES_UNKNOWN ? date_orders[format->date_order] : NULL);
	label_append(&json, "", "decimal", format->decimal != DECIMAL_UNKNOWN ? decimal_marks[format->decimal] : NULL);
	label_append(&json, "", "encoding", format->encoding_is_given ? pg_encoding_to_char(format->encoding) : NULL);
	label_append(&json, "", "unknown_fields", format->rejects_unknown_fields ? "reject" : NULL);
	return label_finish(&json);
}
