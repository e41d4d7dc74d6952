/*
 * deadlock_check.c
 *	  Make this transaction the victim of any deadlock that it is part of.
 *
 * The victim of a deadlock is the first process that looks for it, and PostgreSQL
 * looks once in each lock wait, after deadlock_timeout.  The least deadlock_timeout
 * makes this process first when its own wait closes the cycle.  When another process
 * closes the cycle later, this one has to look again.  So during lock waits a timer
 * calls CheckDeadLockAlert(), the handler of deadlock_timeout.
 *
 * Why it is needed: a migration that starts to track a table must not make a writer
 * of the application fail.  lock_timeout would end waits that are part of no
 * deadlock, and the waits of the migration's later statements cannot be retried by
 * us.
 *
 * What would break it: a ProcSleep() that checks for a deadlock only once however
 * often it is alerted, or a CheckDeadLockAlert() that does more than set a flag and
 * the latch.
 *
 * Tests: test/specs/tracking_deadlocks.spec; test/t/018_migration_locks.pl.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "internals/deadlock_check.h"

/* Well within the deadlock_timeout of other sessions. */
#define RECHECK_MS 50

static TimeoutId timer = MAX_TIMEOUTS;
static bool timer_is_wanted;

/* Runs in a signal handler.  Under log_lock_waits, each check would write a line to the log. */
static void
request_check(void)
{
	if (MyProc->waitLock != NULL && !log_lock_waits)
		CheckDeadLockAlert();
}

static void
start_timer(void)
{
	enable_timeout_every(timer, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RECHECK_MS), RECHECK_MS);
}

static void
on_transaction(XactEvent event, void *arg)
{
	if (timer_is_wanted && (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE))
	{
		disable_timeout(timer, false);
		timer_is_wanted = false;
	}
}

/* An error stops all timers, but the locks from before a savepoint outlast it. */
static void
on_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	if (timer_is_wanted && event == SUBXACT_EVENT_ABORT_SUB && !get_timeout_active(timer))
		start_timer();
}

static void
set_local(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, ERROR, false);
}

void
deadlock_become_victim(void)
{
	if (timer == MAX_TIMEOUTS)
	{
		timer = RegisterTimeout(USER_TIMEOUT, request_check);
		RegisterXactCallback(on_transaction, NULL);
		RegisterSubXactCallback(on_subtransaction, NULL);
	}
	set_local("deadlock_timeout", "1");
	set_local("log_lock_waits", "off");
	if (!timer_is_wanted)
		start_timer();
	timer_is_wanted = true;
}
