/*
 * name.c
 *	  Read and write the names of objects.
 *
 * All of a script's databases stand for the current one, so the first part of a three-part name is
 * left out.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "snowflake/query/scope.h"

static ObjectName
read_parts(TokenSpan *span)
{
	ObjectName name = {.token = span->first, .name = span_expect_name(span)->value};

	for (int parts = 1; parts < 3 && span_accept(span, "."); parts++)
	{
		name.schema = name.name;
		if (parts == 1 && span_accept(span, "."))
		{
			name.schema = "public";
			parts++;
		}
		name.name = span_expect_name(span)->value;
	}
	return name;
}

ObjectName
name_parse(const Token *token, const char *text)
{
	Token string = *token;
	TokenSpan span;
	ObjectName name;

	string.source = "'";
	string.value = text;
	span = split_string(&string);
	name = read_parts(&span);
	span_expect_end(span);
	name.token = token;
	return name;
}

ObjectName
name_read(ScriptScope *scope, TokenSpan *span)
{
	const char *text = NULL;
	TokenSpan argument;

	if (!span_at(*span, "identifier ("))
		return read_parts(span);

	span->first++;
	argument = span_expect_parentheses(span);
	if (span_length(argument) == 1 && argument.first->kind == TOKEN_STRING)
		text = argument.first->value;
	else if (span_length(argument) == 1 && argument.first->kind == TOKEN_VARIABLE)
		text = scope_session_variable(scope, argument.first)->text;
	if (text == NULL)
		sf_refuse(argument.first, "IDENTIFIER() of anything but a string or a session variable that holds one",
				  "Use EXECUTE IMMEDIATE.");
	return name_parse(argument.first, text);
}

char *
name_sql(ObjectName name)
{
	return sql_at(name.token, sql_plain(quote_qualified_identifier(name.schema, name.name)));
}

char *
name_literal(ObjectName name)
{
	return sql_literal(quote_qualified_identifier(name.schema, name.name));
}
