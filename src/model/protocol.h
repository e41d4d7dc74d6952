/*
 * protocol.h
 *	  The requests and replies of an OpenAI-compatible server.
 */
#ifndef DT_MODEL_PROTOCOL_H
#define DT_MODEL_PROTOCOL_H

#include "model/prompt.h"
#include "util/http.h"

typedef enum Outcome
{
	OUTCOME_ANSWERED,
	OUTCOME_REJECTED, /* this input has no answer, and others may */
	OUTCOME_BUSY,	  /* the same request may succeed later */
	OUTCOME_REFUSED	  /* no request will, until someone mends the model or its server */
} Outcome;

typedef struct Reply
{
	Outcome outcome;
	Answer answer; /* its error is set unless it was answered, and never has the key */
	int64 prompt_tokens;
	int64 completion_tokens;
} Reply;

/* The key may be NULL. */
extern HttpRequest protocol_request(const Model *model, const char *key, const Prompt *prompt);
extern Reply protocol_reply(const Prompt *prompt, const char *key, const HttpResponse *response);

#endif
