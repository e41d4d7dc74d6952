/*
 * call.h
 *	  One call of a model's function, as a value that can be compared and kept.
 */
#ifndef DT_MODEL_CALL_H
#define DT_MODEL_CALL_H

#include "model/model.h"
#include "util/json.h"

typedef struct Call
{
	const char *function; /* "ai_classify" */
	const char *model;	  /* its parsed name */
	const char *input;
	const char *arguments; /* the others by name, as the text of a JSON object */
} Call;

/*
 * A value is text, jsonb or real[], as the function returns it; a Boolean or a
 * number is kept as text.  After a permanent failure there is an error instead.
 */
typedef struct Answer
{
	struct varlena *value;
	const char *error;
} Answer;

extern bool call_is_model_function(Oid function);
extern Call call_from_arguments(Oid function, const Datum *arguments);
extern Datum call_result(Oid function, const Answer *answer, bool *isnull);

/* The same for equal calls, in any process and version. */
extern bytea *call_digest(const Call *call);

/* Should its permanent failure raise an error? */
extern bool call_fails(const Call *call, const Model *model);

/* Raises an error or a warning, according to the level. */
extern void call_report_failure(int level, const Call *call, const char *error);

#endif
