/*
 * output.h
 *	  PostgreSQL text that remembers where in the script it came from.
 */
#ifndef DT_SNOWFLAKE_OUTPUT_H
#define DT_SNOWFLAKE_OUTPUT_H

#include "lib/stringinfo.h"

#include "snowflake/syntax/token.h"

/* The prefix of the SQL functions that translations call. */
#define SF "dynamic_tables.sf_"

typedef struct ScriptPosition
{
	int line;
	int column;
} ScriptPosition;

/* Put the token's position before marked text. */
extern char *sql_at(const Token *token, const char *sql);

/*
 * These turn unmarked text into marked text: as it is, as a string literal, and as an identifier.
 * Whatever the user wrote must pass through one of them, or through sql_token(), because it may
 * hold the byte that begins a mark.
 */
extern char *sql_plain(const char *text);
extern char *sql_literal(const char *value);
extern char *sql_name(const char *name);

/* The token as it was written, with its position. */
extern char *sql_token(const Token *token);

/*
 * Like sql_token(), but quotes a word that PostgreSQL reserves and Snowflake does not, such as
 * USER or OFFSET.
 */
extern char *sql_identifier(const Token *token);

/* Marked text in dollar quotes, with a tag that does not occur in it. */
extern char *sql_dollar_quoted(const char *sql);

/* The tokens as they were written, with the space and comments between them. */
extern char *sql_verbatim(TokenSpan span);

/*
 * Append unmarked white space and marked text.  If there is no white space, keeps two words apart
 * all the same.
 */
extern void sql_add(StringInfo out, const char *space, const char *sql);

/* Append a token with the space before it. */
extern void sql_add_token(StringInfo out, const Token *token);

/* Append an item of a list, after the separator unless it is the first.  An empty item is left out. */
extern void sql_add_item(StringInfo out, const char *separator, const char *sql);

/* The text without its marks, as PostgreSQL can run it. */
extern char *sql_unmarked(const char *sql);

/*
 * The position in the script of an error in marked text, given the error's cursor position,
 * internal query and internal position.  An error that has none of them gets the position of the
 * first mark.
 */
extern ScriptPosition sql_locate(const char *sql, int position, const char *internal_query, int internal_position);

/* Call "run" on the unmarked text, and add the position in the script to the message of any error. */
extern void sql_run_located(const char *sql, void (*run)(const char *text, void *argument), void *argument);

/*
 * Raise an error, with its position in the script, unless PostgreSQL can parse the text.  Returns
 * its argument.
 */
extern const char *sql_check_syntax(const char *sql);

#endif
