/*
 * operand.c
 *	  Translate one operand, with the paths, subscripts and casts that follow it.
 */
#include "postgres.h"

#include "snowflake/query/query.h"

#define VALUE_KEYWORDS "true|false|current_user|current_role|current_schema|current_catalog|session_user"
#define CLOCK_KEYWORDS "current_date|current_time|current_timestamp|localtime|localtimestamp"

static SqlFragment
parenthesized(ScriptScope *scope, const Token *opener)
{
	TokenSpan inside = span_inside(opener);
	SqlFragment expr = {.kind = VALUE_UNKNOWN};
	StringInfoData out = {.data = palloc0(64), .maxlen = 64};

	/* Scripts write (CALL SYSTEM$...()) for the value of such a function. */
	if (span_length(inside) > 2 && span_at(inside, "call") && strncmp(inside.first[1].value, "system$", strlen("system$")) == 0)
		inside.first++;
	if (query_starts(inside))
		expr.sql = query_translate(scope, inside);
	else
		expr = expression_translate(scope, inside);
	appendStringInfoString(&out, sql_token(opener));
	sql_add(&out, span_is_empty(inside) ? "" : inside.first->space, expr.sql);
	sql_add_token(&out, inside.end);
	return (SqlFragment){.sql = out.data, .kind = expr.kind == VALUE_SYNTAX ? VALUE_PLAIN : expr.kind, .name = expr.name};
}

static SqlFragment
case_expression(ScriptScope *scope, const Token *opener)
{
	TokenSpan inside = span_inside(opener);
	SqlFragment subject = expression_translate(scope, span_until(&inside, "when"));
	StringInfoData out;

	initStringInfo(&out);
	sql_add(&out, "", sql_token(opener));
	if (subject.kind == VALUE_VARIANT)
		subject = convert_expr(scope, subject, span_length(inside) > 1 && inside.first[1].kind == TOKEN_NUMBER ? 'n' : 't');
	sql_add_item(&out, " ", subject.sql);
	sql_add(&out, inside.first->space, expression_sql(scope, inside));
	sql_add_token(&out, inside.end);
	return (SqlFragment){.sql = out.data, .kind = VALUE_UNKNOWN};
}

/* [1, 2] and {'key': value} */
static SqlFragment
constant_collection(ScriptScope *scope, const Token *opener)
{
	TokenSpan inside = span_inside(opener);
	ScriptCall call = {.scope = scope, .token = opener, .arguments = palloc((opener->extent + 1) * sizeof(SqlFragment))};

	while (!span_is_empty(inside))
	{
		TokenSpan item = span_next_item(&inside);

		if (token_is(opener, "{"))
		{
			const Token *key = span_expect_string(&item);

			span_expect(&item, ":");
			call.arguments[call.count++] = expression_translate(scope, span_of(key));
		}
		call.arguments[call.count++] = expression_translate(scope, item);
	}
	return (SqlFragment){.sql = token_is(opener, "{") ? build_object(&call) : call_expand(&call, "jsonb_build_array($*)"),
						 .kind = VALUE_VARIANT};
}

/* PostgreSQL's ARRAY[...], in which inner brackets are arrays too. */
static const char *
array_elements(ScriptScope *scope, const Token *opener)
{
	TokenSpan inside = span_inside(opener);
	StringInfoData out;

	if (!span_at(inside, "["))
		return psprintf("[%s]", expression_sql(scope, inside));
	initStringInfo(&out);
	while (!span_is_empty(inside))
	{
		TokenSpan item = span_next_item(&inside);

		if (!span_at(item, "["))
			sf_expected(item, "[");
		sql_add_item(&out, ", ", array_elements(scope, span_next(&item)));
		span_expect_end(item);
	}
	return psprintf("[%s]", out.data);
}

static SqlFragment
block_variable(ScriptScope *scope, const Token *token)
{
	const ScriptVariable *variable = scope_block_variable(scope, token->value);

	if (variable == NULL || variable->kind != VARIABLE_VALUE)
		sf_error(token, ERRCODE_UNDEFINED_OBJECT, psprintf("\"%s\" is not a variable with a value", token->source), NULL);
	return (SqlFragment){.sql = sql_at(token, variable->sql), .kind = VALUE_UNKNOWN};
}

/* A variable of a block, or a field of the row of a loop. */
static SqlFragment
read_block_variable(ScriptScope *scope, TokenSpan *span)
{
	SqlFragment expr = block_variable(scope, span_expect_name(span));

	if (span_accept(span, "."))
		expr.sql = psprintf("%s.%s", expr.sql, sql_identifier(span_expect_name(span)));
	return expr;
}

static SqlFragment
dollar_reference(ScriptScope *scope, const Token *token)
{
	const ScriptVariable *variable;

	if (isdigit((unsigned char) *token->value))
		return (SqlFragment){.sql = scope->has_parameters ? sql_token(token) : sql_at(token, psprintf("column%s", token->value)),
							 .kind = VALUE_UNKNOWN};
	variable = scope_session_variable(scope, token);
	return (SqlFragment){.sql = sql_at(token, scope_repeat(scope, token, variable->sql)), .kind = VALUE_UNKNOWN};
}

static bool
is_flattened_value(const ScriptScope *scope, TokenSpan name)
{
	ListCell *cell;

	if (strcmp(name.end[-1].value, "value") != 0 || span_length(name) > 3)
		return false;
	if (span_length(name) == 1)
		return scope->flattened != NIL;
	foreach(cell, scope->flattened)
		if (strcmp(lfirst(cell), name.first->value) == 0)
			return true;
	return false;
}

static SqlFragment
column_reference(ScriptScope *scope, TokenSpan name)
{
	const Token *last = name.end - 1;
	SqlFragment expr = {.kind = VALUE_UNKNOWN, .is_column = token_is_name(last), .name = last->value};

	if (span_length(name) == 1 && select_list_resolve(scope, last, &expr))
		return expr;
	if (span_length(name) > 1 && last->kind == TOKEN_WORD && strcmp(last->value, "nextval") == 0)
	{
		name.end -= 2;
		scope->calls |= CALLS_VOLATILE;
		return (SqlFragment){.sql = psprintf("nextval(%s)", name_literal(name_read(scope, &name))), .kind = VALUE_PLAIN};
	}
	if (span_length(name) == 7)
		name.first += 2;
	if (last->kind == TOKEN_VARIABLE)
		expr.sql = psprintf("%s%s", sql_verbatim((TokenSpan){name.first, last}), dollar_reference(scope, last).sql);
	else if (token_is(name.first, "user"))
		expr.sql = psprintf("%s%s", sql_identifier(name.first), sql_verbatim((TokenSpan){name.first + 1, name.end}));
	else
		expr.sql = span_length(name) == 1 ? sql_token(last) : sql_verbatim(name);
	if (is_flattened_value(scope, name))
		expr.kind = VALUE_VARIANT;
	return expr;
}

static TokenSpan
read_dotted_name(TokenSpan *span)
{
	const Token *first = span_next(span);

	while (span_length(*span) > 1 && span_at(*span, ".") &&
		   (token_is_name(span->first + 1) || token_is(span->first + 1, "*") || span->first[1].kind == TOKEN_VARIABLE))
		span->first += 2;
	return (TokenSpan){first, span->first};
}

/* INTERVAL '1 day', DATE '2025-01-01' and the like */
static SqlFragment
typed_literal(TokenSpan *span)
{
	const Token *first = span->first;
	SqlType type = type_read(span);
	const Token *string = span_expect_string(span);

	if (token_is(first, "interval") && span_accept(span, "year|month|day|hour|minute|second"))
		return (SqlFragment){.sql = sql_verbatim((TokenSpan){first, span->first}), .kind = VALUE_PLAIN};
	return (SqlFragment){.sql = psprintf("%s %s", type.sql, sql_token(string)),
						 .kind = type.class == TYPE_TIME ? VALUE_TIME : VALUE_PLAIN};
}

static bool
at_typed_literal(TokenSpan span)
{
	if (span_at(span, "timestamp with time zone|timestamp without time zone"))
		return true;
	return span_length(span) > 1 && span.first[1].kind == TOKEN_STRING &&
		   span_at(span, "interval|date|time|timestamp|timestamptz|timestamp_ntz|timestamp_ltz|timestamp_tz");
}

static SqlFragment
read_named(ScriptScope *scope, TokenSpan *span)
{
	TokenSpan name;

	if (span_at(*span, "array ["))
	{
		const char *keyword = sql_token(span_next(span));

		return (SqlFragment){.sql = psprintf("%s%s", keyword, array_elements(scope, span_next(span))), .kind = VALUE_PLAIN};
	}
	if (span_at(*span, "identifier ("))
		return (SqlFragment){.sql = name_sql(name_read(scope, span)), .kind = VALUE_UNKNOWN};
	if (at_typed_literal(*span))
		return typed_literal(span);
	if (!token_is(span->first + 1, "(") && scope_block_variable(scope, span->first->value) != NULL &&
		(scope->bare_variables || span_at(*span, "sqlerrm|sqlcode|sqlstate|sqlrowcount")))
		return read_block_variable(scope, span);

	name = read_dotted_name(span);
	if (span_at(*span, "("))
		return call_translate(scope, name, span);
	if (span_length(name) == 1 && span_at(name, "null"))
		return (SqlFragment){.sql = sql_token(name.first), .kind = VALUE_NULL};
	if (span_length(name) == 1 && span_at(name, VALUE_KEYWORDS "|" CLOCK_KEYWORDS))
		return (SqlFragment){.sql = sql_token(name.first), .kind = span_at(name, CLOCK_KEYWORDS) ? VALUE_TIME : VALUE_PLAIN};
	return column_reference(scope, name);
}

static SqlFragment
read_primary(ScriptScope *scope, TokenSpan *span)
{
	const Token *token = span->first;

	Assert(!span_is_empty(*span));
	if (token_is_name(token))
		return read_named(scope, span);
	(void) span_next(span);
	if (token->kind == TOKEN_STRING || token->kind == TOKEN_NUMBER)
		return (SqlFragment){.sql = sql_token(token), .kind = token->kind == TOKEN_STRING ? VALUE_STRING : VALUE_NUMBER};
	if (token->kind == TOKEN_VARIABLE)
		return dollar_reference(scope, token);
	if (token->kind == TOKEN_WORD)
		return case_expression(scope, token);
	if (token_is(token, ":"))
		return read_block_variable(scope, span);
	return token_is(token, "(") ? parenthesized(scope, token) : constant_collection(scope, token);
}

static SqlFragment
element_of(SqlFragment container, const char *key, const char *name)
{
	const char *base = expression_operand(&container);

	return (SqlFragment){.sql = psprintf("(%s -> %s)", base, key),
						 .as_text = psprintf("(%s ->> %s)", base, key),
						 .kind = VALUE_VARIANT,
						 .name = name};
}

/* Keys keep their case, with or without quotes. */
static SqlFragment
path_step(SqlFragment container, const Token *key)
{
	return element_of(container, sql_at(key, sql_literal(key->kind == TOKEN_WORD ? key->source : key->value)), key->value);
}

/*
 * Translate a subscript.  On a column of unknown type, PostgreSQL's subscript serves for both a
 * VARIANT and an array.
 */
static SqlFragment
subscript(ScriptScope *scope, SqlFragment container, const Token *opener)
{
	TokenSpan inside = span_inside(opener);
	TokenSpan lower = span_until(&inside, ":");
	SqlFragment index = expression_translate(scope, lower);

	if (span_accept(&inside, ":"))
		index.sql = psprintf("%s:%s", index.sql, expression_sql(scope, inside));
	else if (container.kind == VALUE_VARIANT)
	{
		if (index.kind == VALUE_STRING || index.kind == VALUE_NUMBER)
			return element_of(container, index.sql, container.name);
		return (SqlFragment){.sql = psprintf(SF "get(%s, %s)", container.sql, index.sql), .kind = VALUE_VARIANT};
	}
	if (!container.is_column && !token_is(opener - 1, "]") && !span_at(container.span, "("))
		container.sql = psprintf("(%s)", container.sql);
	return (SqlFragment){.sql = psprintf("%s[%s]", container.sql, index.sql), .kind = VALUE_UNKNOWN, .name = container.name};
}

static bool
at_path(const ScriptScope *scope, TokenSpan span, const SqlFragment *container)
{
	if (span_length(span) < 2 || !token_is_name(span.first + 1))
		return false;
	if (span_at(span, "."))
		return container->kind == VALUE_VARIANT || token_is(span.first - 1, "]");
	if (!span_at(span, ":") || container->kind == VALUE_STRING || container->kind == VALUE_NUMBER)
		return false;
	return *span.first->space == '\0' || scope_block_variable(scope, span.first[1].value) == NULL;
}

SqlFragment
operand_read(ScriptScope *scope, TokenSpan *span)
{
	const Token *first = span->first;
	SqlFragment expr = read_primary(scope, span);

	for (int depth = 1;; depth++)
	{
		expr.span = (TokenSpan){first, span->first};
		if (span_accept(span, "::"))
			expr = type_cast(scope, expr, type_read(span));
		else if (at_path(scope, *span, &expr))
		{
			expr = path_step(expr, span->first + 1);
			span->first += 2;
		}
		else if (span_at(*span, "["))
			expr = subscript(scope, expr, span_next(span));
		else if (span_length(*span) > 1 && span_at(*span, ".") && span->first[1].extent == 0)
		{
			/* A field of one of PostgreSQL's composite values */
			expr = (SqlFragment){.sql = psprintf("%s.%s", expr.sql, sql_token(span->first + 1)), .name = span->first[1].value};
			span->first += 2;
		}
		else
			return expr;
		sf_check_nesting(span->first - 1, depth);
	}
}
