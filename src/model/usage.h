/*
 * usage.h
 *	  Count each model's calls and tokens, whether or not their transaction commits.
 */
#ifndef DT_MODEL_USAGE_H
#define DT_MODEL_USAGE_H

#include "datatype/timestamp.h"

#include "model/model.h"

extern void model_usage_request_memory(void);
extern void model_usage_attach_memory(void);

/* Both are put down to the current user.  The error may be NULL. */
extern void usage_count_call(const Model *model);
extern void usage_count_reply(const Model *model, int64 prompt_tokens, int64 completion_tokens, const char *error);

/* A server's Retry-After binds every process that calls it. */
extern void usage_pause(const Model *model, TimestampTz until);
extern void usage_end_pause(const Model *model);
extern TimestampTz usage_paused_until(const Model *model);

/* Write the counts to disk, if they have changed and it has been a while. */
extern void usage_save_now_and_then(void);

#endif
