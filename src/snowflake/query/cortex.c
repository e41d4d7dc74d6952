/*
 * cortex.c
 *	  Translate the Cortex functions, whose arguments may be named or left out.
 *
 * A call that names no model gets the current default model, as a constant.  A dynamic table or a
 * task then keeps its model, whoever runs it.
 */
#include "postgres.h"

#include "fmgr.h"
#include "nodes/value.h"
#include "parser/parse_func.h"
#include "utils/builtins.h"

#include "snowflake/query/query.h"

#define MAX_PARAMETERS 6

#define NO_OPTIONS "'{}'::jsonb"
#define RAISE "'{\"on_error\": \"fail\"}'::jsonb"

typedef struct CortexParameter
{
	const char *name;
	char letter;		  /* see convert_expr() */
	const char *fallback; /* NULL if it is required, and "" for no value */
} CortexParameter;

typedef struct CortexFunction
{
	const char *name;
	const char *template; /* of a call that has the model first; NULL for the completions */
	CortexParameter parameters[MAX_PARAMETERS + 1];
} CortexFunction;

/* clang-format off */
#define MODEL {"model", 'T'}
#define TEXT(name) {name, 'T'}
#define DETAILS {"return_error_details", 'b', ""}

static const CortexFunction cortex_functions[] = {
	{"ai_complete", NULL,
	 {MODEL, {"prompt", 'a'}, {"model_parameters", 'v', ""}, {"response_format", 'v', ""}, {"show_details", 'b', ""}, DETAILS}},
	{"complete", NULL, {MODEL, {"prompt_or_history", 'a'}, {"options", 'v', ""}}},
	{"try_complete", NULL, {MODEL, {"prompt_or_history", 'a'}, {"options", 'v', ""}}},
	{"ai_extract", "dynamic_tables.ai_extract($1, $2, $3)", {TEXT("text"), {"responseformat", 'v'}}},
	{"ai_classify", "dynamic_tables.ai_classify($1, $2, $3, $4)",
	 {TEXT("input"), {"list_of_categories", 'v'}, {"config_object", 'v', NO_OPTIONS}, DETAILS}},
	{"classify_text", "jsonb_build_object('label', dynamic_tables.ai_classify($1, $2, $3, $4 || " RAISE ") #> '{labels,0}')",
	 {TEXT("input"), {"list_of_categories", 'v'}, {"options", 'v', NO_OPTIONS}}},
	{"ai_filter", "dynamic_tables.ai_filter($1, $2)", {TEXT("input"), DETAILS}},
	{"ai_sentiment", "dynamic_tables.ai_sentiment($1, $2, $3)", {TEXT("text"), {"categories", 'v', "'[]'::jsonb"}, DETAILS}},
	{"entity_sentiment", "dynamic_tables.ai_sentiment($1, $2, $3, " RAISE ")", {TEXT("text"), {"entities", 'v', "'[]'::jsonb"}}},
	{"sentiment", "dynamic_tables.ai_sentiment_score($1, $2, " RAISE ")", {TEXT("text")}},
	{"ai_summarize", "dynamic_tables.ai_summarize($1, $2)", {TEXT("text")}},
	{"summarize", "dynamic_tables.ai_summarize($1, $2, " RAISE ")", {TEXT("text")}},
	{"ai_translate", "dynamic_tables.ai_translate($1, $2, $3, $4)",
	 {TEXT("text"), TEXT("source_language"), TEXT("target_language"), DETAILS}},
	{"translate", "dynamic_tables.ai_translate($1, $2, $3, $4, " RAISE ")",
	 {TEXT("text"), TEXT("source_language"), TEXT("target_language")}},
	{"ai_embed", "dynamic_tables.ai_embed($1, $2, " RAISE ")", {MODEL, TEXT("input")}},
	{"embed_text_768", "dynamic_tables.ai_embed($1, $2, " RAISE ")", {MODEL, TEXT("text")}},
	{"embed_text_1024", "dynamic_tables.ai_embed($1, $2, " RAISE ")", {MODEL, TEXT("text")}},
};
/* clang-format on */

static const CortexFunction *
find_function(const char *name)
{
	const char *bare = strrchr(name, '.') != NULL ? strrchr(name, '.') + 1 : name;

	for (size_t i = 0; i < lengthof(cortex_functions); i++)
		if (strcmp(bare, cortex_functions[i].name) == 0)
			return &cortex_functions[i];
	elog(ERROR, "no translation of \"%s\"", name);
}

static SqlFragment
default_model(void)
{
	Oid function = LookupFuncName(list_make2(makeString("dynamic_tables"), makeString("default_model")), 0, NULL, false);

	return (SqlFragment){.sql = sql_literal(TextDatumGetCString(OidFunctionCall0(function))), .kind = VALUE_STRING};
}

/* Put an argument in its parameter's place. */
static void
place_argument(ScriptCall *call, const CortexFunction *function, int position, SqlFragment *placed)
{
	SqlFragment argument = call->arguments[position];
	TokenSpan span = argument.span;
	bool is_named = span_length(span) > 2 && token_is(span.first + 1, "=>");
	const CortexParameter *parameter = function->parameters;

	while (parameter->name != NULL &&
		   (is_named ? pg_strcasecmp(parameter->name, span.first->value) != 0 : parameter - function->parameters != position))
		parameter++;
	if (parameter->name == NULL || placed[parameter - function->parameters].sql != NULL)
		sf_refuse(span.first, psprintf("this argument of %s", function->name), NULL);
	if (is_named)
	{
		span.first += 2;
		(void) scope_repeat(call->scope, call->token, argument.sql);
		argument = expression_translate(call->scope, span);
	}
	if (span_at(span, "type object"))
		sf_refuse(span.first, "a TYPE as the format of a response", "Give a JSON schema.");
	if (strcmp(parameter->name, "return_error_details") == 0 && !span_at(span, "false"))
		sf_refuse(span.first, "return_error_details", "Errors are in dynamic_tables.model_errors, or come as warnings.");
	placed[parameter - function->parameters] = convert_expr(call->scope, argument, parameter->letter);
}

/* Give the call the model, and then an argument for each parameter. */
static void
arrange_arguments(ScriptCall *call, const CortexFunction *function)
{
	bool names_model = strcmp(function->parameters[0].name, "model") == 0;
	SqlFragment *arguments = palloc0((MAX_PARAMETERS + 1) * sizeof(SqlFragment));
	SqlFragment *placed = arguments + !names_model;
	int count = 0;

	for (int i = 0; i < call->count; i++)
		place_argument(call, function, i, placed);
	for (const CortexParameter *parameter = function->parameters; parameter->name != NULL; parameter++, count++)
	{
		if (placed[count].sql == NULL && parameter->fallback == NULL)
			sf_error(call->token, ERRCODE_UNDEFINED_FUNCTION,
					 psprintf("%s needs the argument \"%s\"", function->name, parameter->name), NULL);
		if (placed[count].sql == NULL)
			placed[count] = (SqlFragment){.sql = parameter->fallback, .kind = VALUE_VARIANT};
	}
	if (!names_model)
		arguments[0] = default_model();
	call->arguments = arguments;
	call->count = count + !names_model;
}

static bool
is_given(const ScriptCall *call, int position)
{
	return position < call->count && call->arguments[position].sql[0] != '\0';
}

/*
 * Translate AI_COMPLETE, or the older COMPLETE and TRY_COMPLETE.  The older functions also take a
 * list of messages, whose last is the prompt, and they return details whenever they have options.
 */
static const char *
build_completion(ScriptCall *call, const CortexFunction *function)
{
	bool is_older = strcmp(function->name, "ai_complete") != 0;
	bool is_history = is_older && (span_at(call->arguments[1].span, "[") || span_at(call->arguments[1].span, "array_construct"));
	const char *prompt = is_history ? "($2 -> -1 ->> 'content')" : "$2";
	const char *options = is_given(call, 2) ? "($3 - '{guardrails,response_format}'::text[])" : NO_OPTIONS;
	const char *format = is_given(call, 3) ? "$4" : NO_OPTIONS;
	const char *details = is_given(call, 4) ? "$5" : "false";

	if (is_history)
		options = psprintf("%s || jsonb_build_object('history', $2 - -1)", options);
	else
		call->arguments[1] = convert_expr(call->scope, call->arguments[1], 'T');
	if (is_older)
		options = psprintf("%s || %s", options, *function->name == 't' ? "'{\"on_error\": \"null\"}'::jsonb" : RAISE);
	if (is_older && is_given(call, 2))
	{
		format = "coalesce($3 -> 'response_format', '{}')";
		details = "true";
	}
	else if (!is_given(call, 3) && !is_given(call, 4))
		return call_expand(call, psprintf("dynamic_tables.ai_complete($1, %s, %s)", prompt, options));
	return call_expand(call, psprintf("dynamic_tables.ai_complete($1, %s, %s, %s, %s)", prompt, options, format, details));
}

const char *
build_cortex_call(ScriptCall *call)
{
	const CortexFunction *function = find_function(call->name);

	arrange_arguments(call, function);
	return function->template != NULL ? call_expand(call, function->template) : build_completion(call, function);
}

/* PROMPT('... {0} ...', value) is the text with the values in their places. */
const char *
build_prompt(ScriptCall *call)
{
	const SqlFragment *template = &call->arguments[0];
	const char *text = template->span.first->value;
	StringInfoData out;

	if (template->kind != VALUE_STRING || span_length(template->span) != 1)
		sf_refuse(call->token, "PROMPT with a template that is not a string constant", NULL);
	initStringInfo(&out);
	for (const char *brace = text; (brace = strchr(brace, '{')) != NULL; brace++)
	{
		size_t digits = strspn(brace + 1, "0123456789");
		long number = strtol(brace + 1, NULL, 10);

		if (digits == 0 || brace[digits + 1] != '}')
			continue;
		if (number >= call->count - 1)
			sf_error(call->token, ERRCODE_INVALID_PARAMETER_VALUE, psprintf("PROMPT has no value for {%ld}", number), NULL);
		appendStringInfo(&out, "%s || %s || ", sql_literal(pnstrdup(text, brace - text)),
						 scope_repeat(call->scope, call->token, expression_operand(&call->arguments[number + 1])));
		text = brace + digits + 2;
	}
	return psprintf("(%s%s::text)", out.data, sql_literal(text));
}
