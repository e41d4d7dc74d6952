/*
 * prompt.h
 *	  What each function asks of a model, and what it makes of the answer.
 */
#ifndef DT_MODEL_PROMPT_H
#define DT_MODEL_PROMPT_H

#include "model/call.h"

typedef struct Prompt Prompt;

/* What a model answered: the text, and its value if a schema was given. */
typedef struct Completion
{
	const char *text;
	const Json *value;
	const Json *reply; /* all that the server sent */
} Completion;

struct Prompt
{
	const Call *call;
	const Json *arguments;
	const Json *options;

	bool is_embedding;
	const char *instruction; /* sent apart from the input; or NULL */
	const char *schema;		 /* of the answer, as JSON; or NULL */
	bool is_strict;			 /* it keeps to the part of JSON Schema that every server enforces */

	List *labels; /* of the schema's properties, where the result needs them */
	struct varlena *(*result)(const Prompt *prompt, const Completion *completion);
};

/* Raises an error if the call's arguments are invalid. */
extern Prompt *prompt_for(const Call *call);

#endif
