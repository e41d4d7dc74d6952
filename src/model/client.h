/*
 * client.h
 *	  Send calls to one model, several at a time, and try again when the model is busy.
 */
#ifndef DT_MODEL_CLIENT_H
#define DT_MODEL_CLIENT_H

#include "model/call.h"

/* Where client_run() takes its calls from, and hands their answers to. */
typedef struct ModelCallQueue
{
	void *arg;

	/*
	 * Set *call to the next call, allocated in the current memory context.  Return false if there
	 * is none.
	 */
	bool (*next)(void *arg, ModelCall *call);

	/*
	 * Take an answer, or a failure that is not to raise an error.  Answers come in any order, and
	 * are freed afterwards.
	 */
	void (*answered)(void *arg, const ModelCall *call, const ModelAnswer *answer);
} ModelCallQueue;

/*
 * Send all the calls of the queue.  If the model fails, this first hands over the answers of all
 * requests that were under way, as they have been paid for, and then raises an error.
 */
extern void client_run(const Model *model, const ModelCallQueue *queue);

/* client_run() for one call. */
extern ModelAnswer client_call(const Model *model, const ModelCall *call);

#endif
