/*
 * sql_tokens.c
 *	  Split the body of a function or a task into tokens.
 *
 * PostgreSQL's own scanner raises errors on text that is not SQL, and a body can be in any
 * language.  This one accepts any text, and is only exact enough to find the names, strings and
 * operators in it.
 *
 * delta/callees.c and delta/mentions.c scan function bodies too.  What they find goes into
 * stored fingerprints and must not change, so they cannot use these tokens: both look for
 * names inside literals, and callees.c inside comments as well.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "parser/scansup.h"

#include "query/sql_tokens.h"

static bool
is_name_byte(char c)
{
	return isalnum((unsigned char) c) || c == '_' || IS_HIGHBIT_SET(c);
}

/* The text after the next terminator, or its end if there is none. */
static const char *
skip_past(const char *at, const char *terminator)
{
	const char *end = strstr(at, terminator);

	return end != NULL ? end + strlen(terminator) : at + strlen(at);
}

/*
 * Return the text between the quote at *at and its closing quote, or the end, and advance *at past
 * it.  "has_escapes" says that a backslash takes the next character literally.
 */
static char *
read_quoted(const char **at, bool has_escapes)
{
	char quote = **at;
	const char *next = *at + 1;
	StringInfoData text;

	initStringInfo(&text);
	for (; *next != '\0' && (*next != quote || next[1] == quote); next++)
	{
		if (*next == quote || (has_escapes && *next == '\\' && next[1] != '\0'))
			next++;
		appendStringInfoChar(&text, *next);
	}
	*at = *next != '\0' ? next + 1 : next;
	return text.data;
}

/* The length of the operator that begins here, or 0.  The start of a comment ends an operator. */
static int
operator_length(const char *at)
{
	int length = 0;

	while (at[length] != '\0' && strchr("+-*/<>=~!@#%^&|`?", at[length]) != NULL && strncmp(at + length, "--", 2) != 0 &&
		   strncmp(at + length, "/*", 2) != 0)
		length++;
	return length;
}

/* Read the token at *at, and advance *at past it. */
static SqlToken
read_token(const char **at)
{
	const char *start = *at;

	Assert(*start != '\0' && !scanner_isspace(*start));

	if ((*start == 'e' || *start == 'E') && start[1] == '\'')
	{
		++*at;
		return (SqlToken){SQL_TOKEN_STRING, read_quoted(at, true)};
	}
	if (*start == '\'' || *start == '"')
		return (SqlToken){*start == '"' ? SQL_TOKEN_NAME : SQL_TOKEN_STRING, read_quoted(at, false)};
	while (is_name_byte(**at))
		++*at;
	if (*at > start)
		return (SqlToken){SQL_TOKEN_NAME, downcase_truncate_identifier(start, (int) (*at - start), false)};
	*at += operator_length(start);
	if (*at > start)
		return (SqlToken){SQL_TOKEN_OPERATOR, pnstrdup(start, *at - start)};
	++*at;
	return (SqlToken){SQL_TOKEN_SIGN, pnstrdup(start, 1)};
}

List *
sql_tokens(const char *text)
{
	List *tokens = NIL;

	while (*text != '\0')
	{
		CHECK_FOR_INTERRUPTS();
		if (scanner_isspace(*text))
			text++;
		else if (strncmp(text, "--", 2) == 0)
			text = skip_past(text, "\n");
		else if (strncmp(text, "/*", 2) == 0)
			text = skip_past(text + 2, "*/");
		else
		{
			SqlToken *token = palloc(sizeof(SqlToken));

			*token = read_token(&text);
			tokens = lappend(tokens, token);
		}
	}
	return tokens;
}

const char *
sql_token_at(List *tokens, int position, SqlTokenKind kind)
{
	const SqlToken *token = position >= 0 && position < list_length(tokens) ? list_nth(tokens, position) : NULL;

	return token != NULL && token->kind == kind ? token->text : NULL;
}

bool
sql_token_is(List *tokens, int position, const char *text)
{
	const char *found = sql_token_at(tokens, position, is_name_byte(text[0]) ? SQL_TOKEN_NAME : SQL_TOKEN_SIGN);

	return found != NULL && strcmp(found, text) == 0;
}
