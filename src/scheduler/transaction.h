/*
 * transaction.h
 *	  Run a function in a short transaction of the scheduler's.
 */
#ifndef DT_SCHEDULER_TRANSACTION_H
#define DT_SCHEDULER_TRANSACTION_H

#include "util/attempt.h"

/*
 * Run something in a transaction of the scheduler's, which must never wait
 * long for a lock.  Logs any error but that, and returns false after one.
 */
extern bool scheduler_try_transaction(AttemptBody body, void *arg);

#endif
