/*
 * report.c
 *	  Errors and notices that give a position in the script.
 *
 * The position is part of the message, as some clients show nothing else.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"

#include "snowflake/syntax/report.h"

void
sf_error(const Token *token, int code, const char *message, const char *hint)
{
	ereport(ERROR,
			(errcode(code),
			 errmsg("%s" SF_POSITION_FORMAT, message, token->line, token->column),
			 hint != NULL ? errhint("%s", hint) : 0));
}

void
sf_expected(TokenSpan span, const char *what)
{
	const Token *token = span.first;

	sf_error(token, ERRCODE_SYNTAX_ERROR,
			 token->kind == TOKEN_END ? psprintf("syntax error at end of input: expected %s", what)
									  : psprintf("syntax error at or near \"%s\": expected %s", token->source, what),
			 NULL);
}

void
sf_refuse(const Token *token, const char *what, const char *hint)
{
	sf_error(token, ERRCODE_FEATURE_NOT_SUPPORTED, psprintf("%s is not supported", what), hint);
}

void
sf_report(int level, const Token *token, const char *message, const char *hint)
{
	ereport(level,
			(errmsg("%s" SF_POSITION_FORMAT, message, token->line, token->column),
			 hint != NULL ? errhint("%s", hint) : 0));
}

void
sf_ignore(const Token *token, const char *what, const char *hint)
{
	sf_report(NOTICE, token, psprintf("%s has no meaning here and is ignored", what), hint);
}

void
sf_check_nesting(const Token *token, int depth)
{
	check_stack_depth();
	if (depth > SF_MAX_NESTING)
		sf_error(token, ERRCODE_STATEMENT_TOO_COMPLEX,
				 psprintf("the statement exceeds the limit of %d levels of nesting", SF_MAX_NESTING), NULL);
}

char *
sf_keywords(TokenSpan span, int words)
{
	StringInfoData text;

	initStringInfo(&text);
	for (; words > 0 && span_at_kind(span, TOKEN_WORD); words--, span.first++)
		appendStringInfo(&text, "%s%s", text.len > 0 ? " " : "", span.first->value);
	for (char *c = text.data; *c != '\0'; c++)
		*c = (char) pg_ascii_toupper((unsigned char) *c);
	return text.data;
}
