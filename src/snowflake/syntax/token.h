/*
 * token.h
 *	  The tokens of a Snowflake script, and spans of them.
 *
 * The tokens of a statement lie in one array, and a "span" is a range of that array.  Invariants:
 *
 *	  - The array goes on to the semicolon or TOKEN_END after the statement.  So a span's "end"
 *	    can always be read, and an error about an empty span has a position.
 *	  - first <= end.
 *	  - Each opening bracket is closed within the array, "extent" tokens further on.  So is a
 *	    CASE that has an extent.  All other tokens have an extent of 0.
 */
#ifndef DT_SNOWFLAKE_TOKEN_H
#define DT_SNOWFLAKE_TOKEN_H

#define SF_MAX_NESTING 100
#define SF_MAX_STATEMENT_MB 4

typedef enum TokenKind
{
	TOKEN_END, /* the end of the script */
	TOKEN_WORD,
	TOKEN_QUOTED_NAME,
	TOKEN_STRING,
	TOKEN_NUMBER,
	TOKEN_VARIABLE, /* $name or $1 */
	TOKEN_SYMBOL
} TokenKind;

typedef struct Token
{
	TokenKind kind;
	bool is_field; /* a word that follows "." or ":", and so is no keyword */
	int extent;	   /* of a bracket or CASE: how many tokens further on it closes */
	int line;
	int column;
	const char *space;	/* the white space and comments before it, as PostgreSQL writes them */
	const char *source; /* as written */
	const char *value;	/* without quotes and escapes; a word is in lower case */
} Token;

/* The tokens from "first" up to, but without, "end". */
typedef struct TokenSpan
{
	const Token *first;
	const Token *end;
} TokenSpan;

/* A position in the text of a script. */
typedef struct Lexer
{
	const char *next;
	int line;
	int column;
} Lexer;

/* lexer.c */

/* Begin to read a script, which is not copied. */
extern Lexer lexer_open(const char *script);

/*
 * Begin to read the statements inside a string.  Columns that follow an escape on its line come
 * out too low.
 */
extern Lexer lexer_open_string(const Token *string);

/* The next token, or TOKEN_END.  Its is_field and extent are left for split.c to set. */
extern Token lexer_next(Lexer *lexer);

/* split.c */

/* Read the next statement, without its semicolon.  Returns false at the end of the script. */
extern bool split_next_statement(Lexer *lexer, TokenSpan *statement);

/* All the tokens inside a string, except for semicolons at its end. */
extern TokenSpan split_string(const Token *string);

/* Does the span begin with a block's DECLARE or BEGIN, as opposed to the BEGIN of a transaction? */
extern bool split_at_block(TokenSpan span);

/*
 * span.c
 *
 * A "pattern" is lower-case words or symbols with spaces between them, or several such
 * alternatives with "|" between them; the first that matches counts.  A function that is given a
 * pointer to a span takes tokens off its front.  The span_expect functions raise a syntax error if
 * the span does not begin with what they expect.
 */
#define span_is_empty(span) ((span).first >= (span).end)
#define span_length(span) ((int) ((span).end - (span).first))

/* A token with all that it encloses. */
extern TokenSpan span_of(const Token *token);

/* What lies between an opening bracket or CASE and the token that closes it. */
extern TokenSpan span_inside(const Token *opener);

extern bool token_is(const Token *token, const char *pattern);

/* Is the token a word, other than a CASE that encloses something, or a quoted name? */
extern bool token_is_name(const Token *token);

/* Does the span begin with the pattern, a token of this kind, or a name? */
extern bool span_at(TokenSpan span, const char *pattern);
extern bool span_at_kind(TokenSpan span, TokenKind kind);
extern bool span_at_name(TokenSpan span);

/* Take the pattern if the span begins with it, and return whether it does. */
extern bool span_accept(TokenSpan *span, const char *pattern);

extern void span_expect(TokenSpan *span, const char *pattern);
extern void span_expect_end(TokenSpan span);

/* Take a token, with all that it encloses.  Raises a syntax error if the span is empty. */
extern const Token *span_next(TokenSpan *span);
extern const Token *span_expect_name(TokenSpan *span);
extern const Token *span_expect_string(TokenSpan *span);

/* Take a pair of parentheses, and return what is between them. */
extern TokenSpan span_expect_parentheses(TokenSpan *span);

/* Take all that comes before the pattern, or else everything.  What brackets enclose is not searched. */
extern TokenSpan span_until(TokenSpan *span, const char *pattern);

/* Take an item of a list, which must not be empty, and the comma after it. */
extern TokenSpan span_next_item(TokenSpan *span);

/* Is the pattern anywhere in the span, outside brackets? */
extern bool span_has(TokenSpan span, const char *pattern);

/* Is the name in the span at any depth, other than as a key of a path or as a function? */
extern bool span_mentions(TokenSpan span, const char *name);

#endif
