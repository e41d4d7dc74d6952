/*
 * call.c
 *	  Translate the call of a function, by its row in function_mappings.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "snowflake/query/query.h"

/* Is "name" one of the names that "|" separates? */
static bool
has_name(const char *names, const char *name)
{
	size_t length = strlen(name);

	for (const char *found = names; length > 0 && (found = strstr(found, name)) != NULL; found++)
		if ((found == names || found[-1] == '|') && (found[length] == '|' || found[length] == '\0'))
			return true;
	return false;
}

/*
 * The letter in FunctionMapping.arguments for the argument "number", from 0; or '\0' if there are
 * not so many.
 */
static char
letter_for(const char *letters, int number)
{
	for (; *letters != '\0'; letters++)
		if (*letters != '?' && (number-- == 0 || letters[1] == '*'))
			break;
	return *letters;
}

static const FunctionMapping *
find_mapping(const char *name, int count)
{
	for (const FunctionMapping *mapping = function_mappings; mapping->names != NULL; mapping++)
		if (has_name(mapping->names, name) && count >= (int) strcspn(mapping->arguments, "?*") &&
			(count == 0 || letter_for(mapping->arguments, count - 1) != '\0'))
			return mapping;
	return NULL;
}

static void
append_arguments(StringInfo out, const ScriptCall *call)
{
	for (int i = 0; i < call->count; i++)
		appendStringInfo(out, "%s%s", i > 0 ? ", " : "", call->arguments[i].sql);
}

/* Is this "$1" alone between parentheses or commas? */
static bool
stands_alone(const char *template, const char *dollar)
{
	const char *before = dollar > template && dollar[-1] == ' ' ? dollar - 1 : dollar;

	return before > template && strchr("(,", before[-1]) != NULL && dollar[2] != '\0' && strchr("),", dollar[2]) != NULL;
}

const char *
call_expand(ScriptCall *call, const char *template)
{
	StringInfoData out = {.data = palloc0(64), .maxlen = 64};

	for (const char *c = template; *c != '\0'; c++)
	{
		if (*c == '$' && c[1] >= '1' && c[1] < '1' + call->count && c[1] <= '9')
		{
			const SqlFragment *argument = &call->arguments[c[1] - '1'];

			appendStringInfoString(&out, stands_alone(template, c) ? argument->sql : expression_operand(argument));
		}
		else if (*c == '$' && c[1] == '*')
			append_arguments(&out, call);
		else if (*c == '$' && (c[1] == 'd' || c[1] == 'o' || c[1] == 'w'))
			appendStringInfoString(&out, c[1] == 'd' ? call->distinct : c[1] == 'o' ? call->order
																					: call->window);
		else
		{
			appendStringInfoChar(&out, *c);
			continue;
		}
		c++;
	}
	return scope_repeat(call->scope, call->token, out.data);
}

static SqlFragment
cast_call(ScriptScope *scope, TokenSpan inside, bool is_try)
{
	TokenSpan value = span_until(&inside, "as");
	SqlType type;

	span_expect(&inside, "as");
	type = type_read(&inside);
	span_expect_end(inside);
	if (span_is_empty(value))
		sf_expected(value, "a value");
	return (is_try ? type_try_cast : type_cast)(scope, expression_translate(scope, value), type);
}

/* In Snowflake, the frame of LAST_VALUE and NTH_VALUE is by default the whole partition. */
static const char *
window_definition(ScriptCall *call, TokenSpan inside)
{
	const char *sql = expression_sql(call->scope, inside);

	if (has_name("last_value|nth_value", call->name) && span_has(inside, "order by") && !span_has(inside, "rows|range|groups"))
		return psprintf("(%s ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)", sql);
	return psprintf("(%s)", sql);
}

/* Take any WITHIN GROUP, FILTER and OVER.  Returns whether there is an OVER. */
static bool
read_suffixes(ScriptCall *call, TokenSpan *rest)
{
	if (span_accept(rest, "within group"))
		call->order = psprintf(" %s", expression_sql(call->scope, span_expect_parentheses(rest)));
	if (span_at(*rest, "filter (") && span_accept(rest, "filter"))
		call->window = psprintf(" FILTER (%s)", expression_sql(call->scope, span_expect_parentheses(rest)));
	(void) span_accept(rest, "respect nulls");
	if (span_length(*rest) < 2 || !span_accept(rest, "over"))
		return false;
	call->window = psprintf("%s OVER %s", call->window,
							span_at(*rest, "(") ? window_definition(call, span_expect_parentheses(rest))
												: sql_token(span_expect_name(rest)));
	return true;
}

static int
count_items(TokenSpan list)
{
	int count = 0;

	for (; !span_is_empty(list); count++)
		(void) span_next_item(&list);
	return count;
}

/*
 * Translate and convert an argument.  A unit of time may be a bare word, which must not be taken
 * for a column.
 */
static SqlFragment
read_argument(ScriptScope *scope, TokenSpan item, char letter)
{
	SqlFragment argument = {.sql = "", .kind = VALUE_SYNTAX, .span = item};

	if (letter != 'u' || span_length(item) > 1 || item.first->kind != TOKEN_WORD)
		argument = expression_translate(scope, item);
	if (span_length(item) > 1 && token_is(item.first + 1, "=>"))
		return argument;
	return convert_expr(scope, argument, letter);
}

/*
 * Among the arguments that must have one type (the letter "c"), convert each VARIANT to the type
 * of a literal.
 */
static void
unify_arguments(ScriptCall *call, const char *letters)
{
	char letter = '\0';

	for (int i = 0; i < call->count && letter == '\0'; i++)
		if (letter_for(letters, i) == 'c')
			letter = conversion_for(&call->arguments[i]);
	for (int i = 0; i < call->count && letter != '\0'; i++)
		if (letter_for(letters, i) == 'c' && call->arguments[i].kind == VALUE_VARIANT)
			call->arguments[i] = convert_expr(call->scope, call->arguments[i], letter);
}

static const char *
apply_mapping(ScriptCall *call, const FunctionMapping *mapping, TokenSpan inside, const char *written)
{
	call->arguments = palloc((call->count + 1) * sizeof(SqlFragment));
	for (int i = 0; i < call->count; i++)
		call->arguments[i] = read_argument(call->scope, span_next_item(&inside), letter_for(mapping->arguments, i));
	unify_arguments(call, mapping->arguments);
	if (mapping->build != NULL)
		return mapping->build(call);
	if (mapping->template == NULL)
		return psprintf("%s%s", written, call_expand(call, *call->order != '\0' ? "($d$*) WITHIN GROUP ($o)$w" : "($d$*)$w"));

	if (*call->distinct != '\0' && strstr(mapping->template, "$d") == NULL)
		sf_refuse(call->token, psprintf("DISTINCT in %s", call->token->source), NULL);
	if (*call->order != '\0' && strstr(mapping->template, "$o") == NULL)
		sf_refuse(call->token, psprintf("WITHIN GROUP after %s", call->token->source), NULL);
	if (*call->window != '\0' && strstr(mapping->template, "$w") == NULL)
		sf_refuse(call->token, psprintf("%s as a window function", call->token->source), NULL);
	return call_expand(call, mapping->template);
}

static const char *
as_written(ScriptCall *call, TokenSpan inside, const char *written)
{
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfoString(&out, written);
	sql_add_token(&out, inside.first - 1);
	sql_add(&out, span_is_empty(inside) ? "" : inside.first->space,
			query_starts(inside) ? query_translate(call->scope, inside) : expression_sql(call->scope, inside));
	sql_add_token(&out, inside.end);
	if (*call->order != '\0')
		appendStringInfo(&out, " WITHIN GROUP (%s)", call->order + 1);
	appendStringInfoString(&out, call->window);
	return out.data;
}

/* EXTRACT(unit FROM value) is DATE_PART(unit, value). */
static SqlFragment
extract_call(ScriptCall *call, TokenSpan inside)
{
	SqlFragment arguments[2] = {{.span = span_until(&inside, "from|,")}};

	span_expect(&inside, "from|,");
	if (span_is_empty(inside) || span_length(arguments[0].span) != 1)
		sf_expected(inside, "a unit and a value");
	arguments[0].kind = arguments[0].span.first->kind == TOKEN_WORD ? VALUE_SYNTAX : VALUE_STRING;
	arguments[0].sql = sql_token(arguments[0].span.first);
	arguments[0] = convert_expr(call->scope, arguments[0], 'u');
	arguments[1] = convert_expr(call->scope, expression_translate(call->scope, inside), 'd');
	call->arguments = arguments;
	call->count = 2;
	return (SqlFragment){.sql = build_date_part(call), .kind = VALUE_PLAIN, .name = "extract"};
}

/*
 * Translate FIRST_VALUE, LAST_VALUE, LAG or LEAD with IGNORE NULLS.  Each becomes an aggregate
 * that keeps the first or last value of a frame, since aggregates pass over NULLs.
 */
static SqlFragment
call_ignoring_nulls(ScriptCall *call, TokenSpan inside, TokenSpan *rest)
{
	const char *frame = "UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING";
	TokenSpan value = span_until(&inside, ",|ignore nulls");
	const char *window;
	TokenSpan definition;

	if (span_length(inside) > 1 && span_at(inside, ",") && strcmp(inside.first[1].source, "1") == 0)
		inside.first += 2;
	(void) span_accept(&inside, "ignore nulls");
	(void) span_accept(rest, "ignore nulls");
	if (!has_name("first_value|last_value|lag|lead", call->name) || !span_is_empty(inside) || !span_at(*rest, "over ("))
		sf_refuse(call->token, "IGNORE NULLS with an offset, a default, a named window or this function", NULL);
	span_expect(rest, "over");
	definition = span_expect_parentheses(rest);
	if (has_name("lag|lead", call->name))
		frame = has_name("lag", call->name) ? "UNBOUNDED PRECEDING AND 1 PRECEDING" : "1 FOLLOWING AND UNBOUNDED FOLLOWING";
	window = expression_sql(call->scope, definition);
	if (!span_has(definition, "rows|range|groups"))
		window = psprintf("%s ROWS BETWEEN %s", window, frame);
	call->scope->calls |= CALLS_WINDOW;
	return (SqlFragment){.sql = psprintf(SF "%s(%s) OVER (%s)", has_name("last_value|lag", call->name) ? "last" : "first",
										 expression_sql(call->scope, value), window),
						 .kind = VALUE_UNKNOWN,
						 .name = call->name};
}

static char *
dotted_name(TokenSpan name)
{
	StringInfoData out;

	initStringInfo(&out);
	for (const Token *token = name.first; token < name.end; token++)
		appendStringInfoString(&out, token->kind == TOKEN_QUOTED_NAME ? token->source : token->value);
	return out.data;
}

/*
 * The call's mapping, or NULL to leave it as it is.  PostgreSQL's own forms, such as substring(a
 * FROM b) and array_agg(a ORDER BY b), have none, and so keep PostgreSQL's meaning.
 */
static const FunctionMapping *
choose_mapping(ScriptCall *call, TokenSpan *arguments)
{
	if (query_starts(*arguments) || span_has(*arguments, "order by|variadic") ||
		(span_has(*arguments, "from|for") && !span_has(*arguments, "distinct from")))
		return NULL;
	if (span_accept(arguments, "distinct"))
		call->distinct = "DISTINCT ";
	call->count = count_items(*arguments);
	return find_mapping(call->name, call->count);
}

static bool
is_boolean_column(ScriptScope *scope, TokenSpan span)
{
	return span_at_name(span) && (span_length(span) == 1 || (span_length(span) == 3 && token_is(span.first + 1, "."))) &&
		   probe_type(scope, &(SqlFragment){.sql = sql_verbatim(span)}) == BOOLOID;
}

SqlFragment
call_translate(ScriptScope *scope, TokenSpan name, TokenSpan *rest)
{
	ScriptCall call = {.scope = scope, .token = name.first, .name = dotted_name(name), .distinct = "", .order = "", .window = ""};
	TokenSpan inside = span_expect_parentheses(rest);
	TokenSpan arguments = inside;
	const char *written = sql_verbatim((TokenSpan){span_length(name) == 5 ? name.first + 2 : name.first, name.end});
	SqlFragment expr = {.kind = VALUE_UNKNOWN, .name = name.end[-1].value};
	bool was_in_aggregate = scope->in_aggregate;
	const FunctionMapping *mapping;
	bool is_window;

	if (has_name("cast|try_cast", call.name))
		return cast_call(scope, inside, *call.name == 't');
	if (has_name("extract", call.name))
		return extract_call(&call, inside);
	if (span_at(*rest, "ignore nulls") || (!query_starts(inside) && span_has(inside, "ignore nulls")))
		return call_ignoring_nulls(&call, inside, rest);

	if (has_name("min|max", call.name) && is_boolean_column(scope, inside))
		written = sql_at(name.first, has_name("max", call.name) ? "bool_or" : "bool_and");
	mapping = choose_mapping(&call, &arguments);
	is_window = read_suffixes(&call, rest);
	if (is_window)
		scope->calls |= CALLS_WINDOW;
	else if ((mapping != NULL && (mapping->calls & CALLS_AGGREGATE) != 0) || probe_is_aggregate(expr.name))
	{
		scope->calls |= CALLS_AGGREGATE;
		scope->in_aggregate = true;
	}
	if (mapping != NULL)
	{
		scope->calls |= mapping->calls & CALLS_VOLATILE;
		expr.kind = mapping->result;
		expr.sql = sql_at(name.first, apply_mapping(&call, mapping, arguments, written));
	}
	else
		expr.sql = as_written(&call, inside, written);
	scope->in_aggregate = was_in_aggregate;
	return expr;
}
