/*
 * transaction.c
 *	  Run a function in a short transaction of the scheduler's.
 */
#include "postgres.h"

#include "scheduler/transaction.h"
#include "util/process.h"

typedef struct Chore
{
	AttemptBody body;
	void *arg;
} Chore;

static void
run_chore(void *arg)
{
	const Chore *chore = arg;

	process_limit_lock_waits();
	chore->body(chore->arg);
}

bool
scheduler_try_transaction(AttemptBody body, void *arg)
{
	Chore chore = {body, arg};
	ErrorData *error = attempt_transaction(run_chore, &chore);

	/* The last two are what a DROP EXTENSION that has just committed causes. */
	if (error != NULL && !error_is_contention(error) && error->sqlerrcode != ERRCODE_UNDEFINED_SCHEMA &&
		error->sqlerrcode != ERRCODE_UNDEFINED_TABLE)
		ereport(LOG, (errcode(error->sqlerrcode), errmsg("dynamic_tables scheduler: %s", error->message)));
	return error == NULL;
}
