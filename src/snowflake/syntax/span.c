/*
 * span.c
 *	  Read a range of tokens from its front.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "snowflake/syntax/report.h"

/* If the token is the first word of the pattern, returns the pattern after that word.  Otherwise NULL. */
static const char *
match_word(const Token *token, const char *pattern)
{
	const char *value = token->value;

	if ((token->kind != TOKEN_WORD && token->kind != TOKEN_SYMBOL) || token->is_field)
		return NULL;
	while (*value != '\0' && *value != '|' && *value == *pattern)
		value++, pattern++;
	return *value == '\0' && (*pattern == '\0' || *pattern == ' ' || *pattern == '|') ? pattern : NULL;
}

/* The number of tokens that the first alternative to match covers, or 0. */
static int
match(TokenSpan span, const char *pattern)
{
	Assert(span.first <= span.end);
	while (pattern != NULL)
	{
		const char *rest = pattern;

		for (const Token *token = span.first; token < span.end && (rest = match_word(token, rest)) != NULL; token++)
			if (*rest++ != ' ')
				return (int) (token + 1 - span.first);
		pattern = strchr(pattern, '|');
		if (pattern != NULL)
			pattern++;
	}
	return 0;
}

TokenSpan
span_of(const Token *token)
{
	return (TokenSpan){token, token + token->extent + 1};
}

TokenSpan
span_inside(const Token *opener)
{
	Assert(opener->extent > 0);
	Assert(token_is(opener + opener->extent, ")|]|}|end"));
	return (TokenSpan){opener + 1, opener + opener->extent};
}

bool
token_is(const Token *token, const char *pattern)
{
	return match((TokenSpan){token, token + 1}, pattern) > 0;
}

bool
token_is_name(const Token *token)
{
	return (token->kind == TOKEN_WORD && token->extent == 0) || token->kind == TOKEN_QUOTED_NAME;
}

bool
span_at(TokenSpan span, const char *pattern)
{
	return match(span, pattern) > 0;
}

bool
span_at_kind(TokenSpan span, TokenKind kind)
{
	return !span_is_empty(span) && span.first->kind == kind;
}

bool
span_at_name(TokenSpan span)
{
	return !span_is_empty(span) && token_is_name(span.first);
}

bool
span_accept(TokenSpan *span, const char *pattern)
{
	int length = match(*span, pattern);

	Assert(length <= span_length(*span));
	span->first += length;
	return length > 0;
}

void
span_expect(TokenSpan *span, const char *pattern)
{
	char *keywords;

	if (span_accept(span, pattern))
		return;
	keywords = pstrdup(pattern);
	for (char *c = keywords; *c != '\0'; c++)
		*c = (char) pg_ascii_toupper((unsigned char) *c);
	sf_expected(*span, keywords);
}

void
span_expect_end(TokenSpan span)
{
	if (!span_is_empty(span))
		sf_expected(span, "nothing more");
}

const Token *
span_next(TokenSpan *span)
{
	const Token *token = span->first;

	Assert(span->first <= span->end);
	CHECK_FOR_INTERRUPTS();
	if (span_is_empty(*span) || token + token->extent >= span->end)
		sf_expected(*span, "more");
	span->first += token->extent + 1;
	return token;
}

const Token *
span_expect_name(TokenSpan *span)
{
	if (!span_at_name(*span))
		sf_expected(*span, "a name");
	return span_next(span);
}

const Token *
span_expect_string(TokenSpan *span)
{
	if (!span_at_kind(*span, TOKEN_STRING))
		sf_expected(*span, "a string");
	return span_next(span);
}

TokenSpan
span_expect_parentheses(TokenSpan *span)
{
	const Token *opener;

	if (!span_at(*span, "("))
		sf_expected(*span, "(");
	opener = span_next(span);
	return span_inside(opener);
}

TokenSpan
span_until(TokenSpan *span, const char *pattern)
{
	const Token *first = span->first;

	while (!span_is_empty(*span) && !span_at(*span, pattern))
		(void) span_next(span);
	return (TokenSpan){first, span->first};
}

TokenSpan
span_next_item(TokenSpan *span)
{
	TokenSpan item = span_until(span, ",");

	if (span_is_empty(item))
		sf_expected(item, "an item of a list");
	(void) span_accept(span, ",");
	return item;
}

bool
span_has(TokenSpan span, const char *pattern)
{
	(void) span_until(&span, pattern);
	return !span_is_empty(span);
}

bool
span_mentions(TokenSpan span, const char *name)
{
	bool in_path = false;

	for (const Token *token = span.first; token < span.end; token++)
	{
		if (token_is(token, ":"))
			in_path = true;
		else if (!token_is_name(token))
			in_path = in_path && (token_is(token, ".|[|]") || token->kind == TOKEN_NUMBER);
		else if (in_path && token_is(token - 1, ":|."))
			continue;
		else if (strcmp(token->value, name) == 0 && !token_is(token + 1, "("))
			return true;
		else
			in_path = false;
	}
	return false;
}
