/*
 * report.h
 *	  Errors and notices that give a position in the script.
 */
#ifndef DT_SNOWFLAKE_REPORT_H
#define DT_SNOWFLAKE_REPORT_H

#include "snowflake/syntax/token.h"

#define SF_POSITION_FORMAT " (line %d, column %d)"

/* Raise an error at the token's position.  Here and below, the hint may be NULL. */
extern void sf_error(const Token *token, int code, const char *message, const char *hint) __attribute__((noreturn));

/* Raise a syntax error that says what was expected at the start of the span. */
extern void sf_expected(TokenSpan span, const char *what) __attribute__((noreturn));

/* Raise the error that "what" is not supported. */
extern void sf_refuse(const Token *token, const char *what, const char *hint) __attribute__((noreturn));

/* Give a notice or a warning. */
extern void sf_report(int level, const Token *token, const char *message, const char *hint);

/* Give the notice that "what" is ignored. */
extern void sf_ignore(const Token *token, const char *what, const char *hint);

/* Raise an error if the depth exceeds SF_MAX_NESTING, or the stack is nearly full. */
extern void sf_check_nesting(const Token *token, int depth);

/* At most that many first words of a span, in capitals, to name a construct in a message. */
extern char *sf_keywords(TokenSpan span, int words);

#endif
