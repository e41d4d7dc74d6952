/*
 * client.h
 *	  Put calls to one model, several at a time, and try again when it is busy.
 */
#ifndef DT_MODEL_CLIENT_H
#define DT_MODEL_CLIENT_H

#include "model/call.h"

typedef struct Batch
{
	void *arg;

	/* Give the next call, in the current memory context; or return false. */
	bool (*next)(void *arg, Call *call);

	/* Take an answer, or a permanent failure that is not to raise an error. */
	void (*answered)(void *arg, const Call *call, const Answer *answer);
} Batch;

/* Before it raises an error of the model's, it hands over every answer that was under way. */
extern void client_run(const Model *model, const Batch *batch);

extern Answer client_call(const Model *model, const Call *call);

#endif
