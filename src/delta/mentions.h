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

typedef struct BodyMention
{
	MentionKind kind;
	const char *qualifier; /* or NULL */
	const char *name;
	bool in_literal;
	bool has_several_arguments; /* of a call */
} BodyMention;

/* The Mentions in SQL or PL/pgSQL, or in the SQL that another language has in it.  Accepts any text. */
extern List *mentions_in(const char *text);

/* Is it a built-in function or keyword that reads the clock, outside any literal? */
extern bool mention_is_clock(const BodyMention *mention);

#endif
