/*
 * mentions.h
 *	  Split the text of a function's body into the names that it mentions.
 */
#ifndef DT_DELTA_MENTIONS_H
#define DT_DELTA_MENTIONS_H

#include "nodes/pg_list.h"

typedef enum MentionKind
{
	MENTION_WORD,	  /* may be a type, or a text search configuration or dictionary */
	MENTION_CALL,	  /* stands before a parenthesis */
	MENTION_RELATION, /* stands where a query names what it reads */
	MENTION_OPERATOR
} MentionKind;

/* One name or operator in a body, with what its place suggests that it is. */
typedef struct BodyMention
{
	MentionKind kind;
	const char *qualifier;		/* the name before the last dot; or NULL */
	const char *name;			/* without quotes; in lower case if it had none */
	bool in_literal;			/* it stands inside a string literal */
	bool has_several_arguments; /* for a call: there is a comma in its parentheses */
} BodyMention;

/* Return the BodyMentions in SQL or PL/pgSQL, or in the SQL inside another language.  Accepts any text. */
extern List *mentions_in(const char *text);

/* Is this a built-in function or keyword that reads the clock, outside any literal? */
extern bool mention_is_clock(const BodyMention *mention);

#endif
