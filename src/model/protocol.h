/*
 * protocol.h
 *	  Write the requests, and read the replies, of an OpenAI-compatible server.
 */
#ifndef DT_MODEL_PROTOCOL_H
#define DT_MODEL_PROTOCOL_H

#include "model/prompt.h"
#include "util/http.h"

/* What became of a request. */
typedef enum ModelOutcome
{
	OUTCOME_ANSWERED,
	OUTCOME_REJECTED, /* this input can have no answer, though other inputs may */
	OUTCOME_BUSY,	  /* the same request may succeed later */
	OUTCOME_REFUSED	  /* no request will succeed until someone corrects the model or its server */
} ModelOutcome;

typedef struct ModelReply
{
	ModelOutcome outcome;
	ModelAnswer answer; /* has an error unless the outcome is OUTCOME_ANSWERED; that never quotes the key */
	int64 prompt_tokens;
	int64 completion_tokens;
} ModelReply;

/* The HTTP request for a prompt.  The key may be NULL. */
extern HttpRequest protocol_request(const Model *model, const char *key, const Prompt *prompt);

/* Read the response to that request, which takes a subtransaction.  A bad response raises no error. */
extern ModelReply protocol_reply(const Prompt *prompt, const char *key, const HttpResponse *response);

#endif
