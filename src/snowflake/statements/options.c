/*
 * options.c
 *	  Read the options of an object, by a table of those that its kind has.
 *
 * An option that no table lists is refused, so none is dropped in silence.
 */
#include "postgres.h"

#include "snowflake/statements/command.h"

/* The options of every kind of object, which are tried after its own. */
static const OptionSpec common_options[] = {
	{"comment", OPTION_TEXT, "comment"},
	{"cluster by linear|cluster by", OPTION_IGNORED, "An index on those columns serves the same purpose."},
	{"data_retention_time_in_days|max_data_extension_time_in_days|change_tracking|log_level|trace_level|with tag|tag|"
	 "with contact|query_tag|enable_schema_evolution|stage_file_format|stage_copy_options",
	 OPTION_IGNORED},
	{"copy grants", OPTION_IGNORED_FLAG, "A dynamic table or stream keeps its grants while it keeps its columns.  A table does not."},
	{"copy tags|with managed access", OPTION_IGNORED_FLAG},
	{"with row access policy|row access policy|with aggregation policy|aggregation policy|execute as user|require user",
	 OPTION_REFUSED},
	{"at|before", OPTION_REFUSED, "There is no Time Travel."},
	{NULL},
};

/*
 * Take an option's name, and set *keywords to it for messages.  Raises an error if the option is
 * unknown or refused.
 */
static const OptionSpec *
read_spec(TokenSpan *span, const OptionSpec *specs, const char **keywords)
{
	const OptionSpec *const tables[] = {specs, common_options};
	TokenSpan start = *span;

	for (size_t i = 0; i < lengthof(tables); i++)
		for (const OptionSpec *spec = tables[i]; spec != NULL && spec->pattern != NULL; spec++)
			if (span_accept(span, spec->pattern))
			{
				*keywords = sf_keywords(start, (int) (span->first - start.first));
				if (spec->kind == OPTION_REFUSED)
					sf_refuse(start.first, psprintf("option %s", *keywords), spec->argument);
				return spec;
			}
	if (!span_at_kind(start, TOKEN_WORD))
		sf_expected(start, "an option");
	sf_refuse(start.first, psprintf("option %s", sf_keywords(start, 1)), NULL);
}

static const char *
read_text(ScriptScope *scope, TokenSpan *span)
{
	const Token *token;

	if (span_at_kind(*span, TOKEN_SYMBOL) || span_is_empty(*span))
		sf_expected(*span, "a value");
	token = span_next(span);
	if (token->kind == TOKEN_VARIABLE && scope_session_variable(scope, token)->text != NULL)
		return scope_session_variable(scope, token)->text;
	return token->value;
}

static ObjectName
read_object_name(ScriptScope *scope, TokenSpan *span)
{
	const Token *token = span->first;

	if (span_at_kind(*span, TOKEN_STRING) || span_at_kind(*span, TOKEN_VARIABLE))
		return name_parse(token, read_text(scope, span));
	return name_read(scope, span);
}

static const char *
read_names(ScriptScope *scope, TokenSpan *span)
{
	StringInfoData names;

	initStringInfo(&names);
	do
		sql_add_item(&names, ", ", name_literal(read_object_name(scope, span)));
	while (span_accept(span, ","));
	return psprintf("ARRAY[%s]", names.data);
}

static bool
at_option(TokenSpan span, const OptionSpec *specs)
{
	if (span_at(span, "after|comment ="))
		return true;
	for (; specs->pattern != NULL; specs++)
		if (span_at(span, specs->pattern) && token_is(span.first + 1, "="))
			return true;
	return false;
}

static const char *
read_condition(ScriptScope *scope, TokenSpan *span, const OptionSpec *specs)
{
	TokenSpan condition = *span;

	while (!span_is_empty(*span) && !span_at(*span, "as") && !at_option(*span, specs))
		(void) span_next(span);
	condition.end = span->first;
	if (span_is_empty(condition))
		sf_expected(*span, "a condition");
	return sql_dollar_quoted(expression_sql(scope, condition));
}

static const char *
scalar_sql(const ScriptOption *option, OptionKind kind, const char *keywords)
{
	const char *text = option->text;
	bool is_valid = kind == OPTION_BOOLEAN ? pg_strcasecmp(text, "true") == 0 || pg_strcasecmp(text, "false") == 0
										   : *text != '\0' && text[strspn(text, "0123456789")] == '\0';

	if (kind == OPTION_TEXT)
		return sql_literal(text);
	if (!is_valid)
		sf_error(option->token, ERRCODE_INVALID_PARAMETER_VALUE, psprintf("invalid value \"%s\" for option %s", text, keywords),
				 kind == OPTION_BOOLEAN ? "Use TRUE or FALSE." : "Use a whole number.");
	if (kind == OPTION_BOOLEAN || kind == OPTION_INTEGER)
		return text;
	return psprintf("'%s %s'", text, kind == OPTION_SECONDS ? "seconds" : "milliseconds");
}

static void
skip_value(TokenSpan *span)
{
	do
		(void) span_next(span);
	while (span_accept(span, ".|="));
}

static ScriptOption *
read_option(ScriptScope *scope, TokenSpan *span, const OptionSpec *specs)
{
	ScriptOption *option = palloc0(sizeof(ScriptOption));
	const char *keywords;
	const OptionSpec *spec;

	option->token = span->first;
	spec = read_spec(span, specs, &keywords);
	option->argument = spec->argument;
	if (spec->kind != OPTION_IGNORED_FLAG)
		(void) span_accept(span, "=");

	if (spec->kind == OPTION_IGNORED || spec->kind == OPTION_IGNORED_FLAG)
	{
		if (spec->kind == OPTION_IGNORED)
			skip_value(span);
		sf_ignore(option->token, psprintf("option %s", keywords), spec->argument);
		return NULL;
	}
	if (spec->kind == OPTION_NAME)
	{
		option->name = read_object_name(scope, span);
		option->sql = name_literal(option->name);
	}
	else if (spec->kind == OPTION_NAMES)
		option->sql = read_names(scope, span);
	else if (spec->kind == OPTION_CONDITION)
		option->sql = read_condition(scope, span, specs);
	else
	{
		option->text = read_text(scope, span);
		option->sql = scalar_sql(option, spec->kind, keywords);
	}
	return option;
}

List *
sf_options_read(ScriptScope *scope, TokenSpan *span, const OptionSpec *specs)
{
	List *options = NIL;

	while (!span_is_empty(*span) && !span_at(*span, "as"))
	{
		ScriptOption *option = read_option(scope, span, specs);

		if (option != NULL && sf_options_take(&options, option->argument) != NULL)
			sf_error(option->token, ERRCODE_SYNTAX_ERROR,
					 psprintf("option %s repeats or conflicts with an earlier one", sf_keywords(span_of(option->token), 1)), NULL);
		if (option != NULL)
			options = lappend(options, option);
		(void) span_accept(span, ",");
	}
	return options;
}

List *
sf_options_read_unset(TokenSpan span, const OptionSpec *specs)
{
	List *options = NIL;

	do
	{
		ScriptOption *option = palloc0(sizeof(ScriptOption));
		const char *keywords;
		const OptionSpec *spec;

		option->token = span.first;
		spec = read_spec(&span, specs, &keywords);
		option->argument = spec->argument;
		if (token_is(option->token, "tag"))
			span.first = span.end;
		if (spec->kind == OPTION_IGNORED || spec->kind == OPTION_IGNORED_FLAG)
			sf_ignore(option->token, psprintf("option %s", keywords), spec->argument);
		else
			options = lappend(options, option);
	} while (span_accept(&span, ","));
	span_expect_end(span);
	return options;
}

ScriptOption *
sf_options_take(List **options, const char *argument)
{
	ListCell *cell;

	foreach(cell, *options)
	{
		ScriptOption *option = lfirst(cell);

		if (strcmp(option->argument, argument) == 0)
		{
			*options = foreach_delete_current(*options, cell);
			return option;
		}
	}
	return NULL;
}

void
sf_options_add(List **options, const char *argument, const char *sql)
{
	ScriptOption *option = palloc0(sizeof(ScriptOption));

	*option = (ScriptOption){.argument = argument, .sql = sql};
	*options = lappend(*options, option);
}

void
sf_options_assume_warehouses(List *options)
{
	ListCell *cell;

	foreach(cell, options)
	{
		ScriptOption *option = lfirst(cell);

		if (strstr(option->argument, "warehouse") != NULL)
			option->sql = psprintf(SF "warehouse(%s)", option->sql);
	}
}

const char *
sf_options_arguments(List *options)
{
	StringInfoData out;
	ListCell *cell;

	initStringInfo(&out);
	foreach(cell, options)
		appendStringInfo(&out, ", %s => %s", ((ScriptOption *) lfirst(cell))->argument, ((ScriptOption *) lfirst(cell))->sql);
	return out.data;
}

const char *
sf_options_creation(const ScriptCommand *command)
{
	if (command->is_temporary)
		sf_refuse(command->kind, psprintf("a temporary %s", command->kind->value), NULL);
	return psprintf("%s%s", command->or_replace || command->or_alter ? ", or_replace => true" : "",
					command->if_exists ? ", if_not_exists => true" : "");
}
