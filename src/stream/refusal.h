/*
 * refusal.h
 *	  Refuse a statement that would cost a stream its changes.
 */
#ifndef DT_STREAM_REFUSAL_H
#define DT_STREAM_REFUSAL_H

#include "util/attempt.h"

/* The ways around a refusal.  None of them loses a change. */
#define HINT_CONSUME_FIRST "In one transaction, lock the table, consume the stream and run this statement."
#define HINT_COMMIT_FIRST "Run this statement first in its transaction, or in a transaction of its own."
#define HINT_GIVE_UP_STREAM "To do without the stream, stop the writers of its tables, consume it and drop it."

/* Raise the error.  "detail" and "hint" are whole sentences. */
extern void refusal_report(Oid stream, const char *detail, const char *hint) __attribute__((noreturn));

/*
 * Run a step by which a stream follows a statement, and make a refusal of its error, unless
 * trying again might succeed.  Only the stream's owner is told the error's text.
 */
extern void refusal_guard(Oid stream, AttemptBody step, void *arg, const char *hint);

#endif
