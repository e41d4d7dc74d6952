/*
 * answer_refcount.h
 *	  Count which stored answers the rows of a refresh use, and fetch the answers that are
 *	  missing.
 */
#ifndef DT_MODEL_ANSWER_REFCOUNT_H
#define DT_MODEL_ANSWER_REFCOUNT_H

#include "model/call.h"

/* Register with the engine and with refreshes.  Called when the library is loaded. */
extern void answer_refcount_install(void);

/* Is a dynamic table's query being evaluated? */
extern bool answer_refcount_is_open(void);

/*
 * The answer for a call that a statement of the refresh makes itself, fetched if need be.  "site"
 * is any pointer that tells this place in the plan from others.  In a dry run or a comparison, a
 * missing answer has neither value nor error.  Call this only while answer_refcount_is_open().
 */
extern ModelAnswer answer_refcount_answer_inline(const ModelCall *call, const void *site);

#endif
