/*
 * answer_refcount.h
 *	  The calls of one refresh: which answers it uses, and which it must fetch.
 */
#ifndef DT_MODEL_ANSWER_REFCOUNT_H
#define DT_MODEL_ANSWER_REFCOUNT_H

#include "model/call.h"

extern void answer_refcount_install(void);

/* Is a dynamic table's query being evaluated? */
extern bool answer_refcount_is_open(void);

/* For a call that a statement makes itself.  "site" tells its place in the plan from others. */
extern Answer answer_refcount_answer_inline(const Call *call, const void *site);

#endif
