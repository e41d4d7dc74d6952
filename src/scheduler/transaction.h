/*
 * transaction.h
 *	  Run a function in a short transaction of the scheduler's.
 */
#ifndef DT_SCHEDULER_TRANSACTION_H
#define DT_SCHEDULER_TRANSACTION_H

#include "util/attempt.h"

/*
 * Run a function in a new transaction, with an active snapshot, and commit.  Call this outside a
 * transaction.  The function runs in the caller's memory context, so what it allocates outlasts the
 * commit, and so do its changes to memory if it fails.
 *
 * One process serves a whole database, and must never wait long.  So every wait for a lock has a
 * short timeout.  Returns false after any error, which is rolled back, and logged unless it is a
 * conflict over locks.  The caller is expected to try again later.
 */
extern bool scheduler_try_transaction(AttemptBody body, void *arg);

#endif
