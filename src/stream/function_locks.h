/*
 * function_locks.h
 *	  Keep the functions of a stream's view as they are, until other transactions can see that it uses them.
 */
#ifndef DT_STREAM_FUNCTION_LOCKS_H
#define DT_STREAM_FUNCTION_LOCKS_H

#include "stream/declaration.h"

/*
 * Wait for the transactions that have changed a function which the stream's source reaches, and
 * make later changes wait for this transaction.  Call this before computing a fingerprint to store.
 */
extern void function_locks_take(const Stream *stream);

#endif
