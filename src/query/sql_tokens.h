/*
 * sql_tokens.h
 *	  Split the body of a function or a task into tokens.
 */
#ifndef DT_QUERY_SQL_TOKENS_H
#define DT_QUERY_SQL_TOKENS_H

#include "nodes/pg_list.h"

typedef enum SqlTokenKind
{
	SQL_TOKEN_NAME, /* an identifier, a key word or a number */
	SQL_TOKEN_STRING,
	SQL_TOKEN_OPERATOR,
	SQL_TOKEN_SIGN /* any other single character, such as a parenthesis */
} SqlTokenKind;

typedef struct SqlToken
{
	SqlTokenKind kind;
	const char *text; /* without quotes; an unquoted name is in lower case */
} SqlToken;

/*
 * Returns a list of SqlTokens, without the comments.  Dollar quotes are not recognized, so the text
 * between them is split too.
 */
extern List *sql_tokens(const char *text);

/*
 * The text of the token at a position, if it is of this kind; otherwise NULL.  The position may be
 * out of range.
 */
extern const char *sql_token_at(List *tokens, int position, SqlTokenKind kind);

/* Is the token at a position this name or sign? */
extern bool sql_token_is(List *tokens, int position, const char *text);

#endif
