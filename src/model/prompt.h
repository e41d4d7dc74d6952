/*
 * prompt.h
 *	  Compose what each function asks of a model, and make the function's result of the answer.
 */
#ifndef DT_MODEL_PROMPT_H
#define DT_MODEL_PROMPT_H

#include "model/call.h"

typedef struct Prompt Prompt;

/* What a model answered to a prompt that is no embedding. */
typedef struct Completion
{
	const char *text;
	const Json *value; /* the text parsed and checked, if the prompt has a schema; otherwise NULL */
	const Json *reply; /* all that the server sent */
} Completion;

/* What to ask a model for one call. */
struct Prompt
{
	const ModelCall *call;
	const Json *arguments; /* call->arguments, parsed */
	const Json *options;   /* the argument "options" */

	bool is_embedding;
	const char *instruction; /* the system message, which is sent apart from the input; or NULL */
	const char *schema;		 /* of the answer, as JSON; or NULL */
	bool is_strict;			 /* every server enforces all the keywords of the schema */

	List *labels; /* the questions, categories or aspects that the answer has, as C strings */

	/* Makes the value of the call's ModelAnswer. */
	struct varlena *(*result)(const Prompt *prompt, const Completion *completion);
};

/* The prompt for a call, to which it points.  Raises an error if the call's arguments are invalid. */
extern Prompt *prompt_for(const ModelCall *call);

#endif
