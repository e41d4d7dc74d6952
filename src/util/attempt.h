/*
 * attempt.h
 *	  Run a function so that its error is rolled back and returned.
 */
#ifndef DT_UTIL_ATTEMPT_H
#define DT_UTIL_ATTEMPT_H

typedef void (*AttemptBody)(void *arg);

/* Both run it in the caller's memory context, and return NULL on success. */
extern ErrorData *attempt_subtransaction(AttemptBody body, void *arg);

/* For background workers.  The function may commit and begin anew. */
extern ErrorData *attempt_transaction(AttemptBody body, void *arg);

/* Start and commit a transaction, staying in the current memory context. */
extern void transaction_begin(void);
extern void transaction_commit(void);

/* A cancel or a shutdown. */
extern bool error_is_interruption(const ErrorData *error);

/* A lock timeout, a deadlock or a serialization failure. */
extern bool error_is_contention(const ErrorData *error);

/* A lack of memory or disk, or a failure of the system. */
extern bool error_is_shortage(const ErrorData *error);

/* An error context callback: the cursor points into the text, not into the call. */
extern void error_locate_in(void *text);

#endif
