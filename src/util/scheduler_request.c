/*
 * scheduler_request.c
 *	  Have the scheduler do a small thing in a transaction of its own.
 *
 * A function cannot commit, and some of its effects must not wait for its
 * caller's commit or must survive its abort.  A sender takes back mail that is
 * not collected in time, or before a cancel.  After that it cannot be interrupted,
 * but the scheduler never waits long for a lock.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "util/shared.h"

/* Long enough for a scheduler to be started, or for its database to get a turn. */
#define COLLECTION_TIMEOUT_MS 5000
#define RECHECK_MS 100

typedef struct Delivery
{
	SchedulerRequest mail;
	bool posted;
	bool succeeded;
	TimestampTz deadline;
} Delivery;

/* Take the next step, under the lock.  Returns true when it is all over. */
static bool
advance_delivery(Delivery *delivery, RequestSlot *mailbox)
{
	bool overdue = GetCurrentTimestamp() >= delivery->deadline || QueryCancelPending || ProcDiePending;

	if (!delivery->posted)
	{
		if (overdue || mailbox->state != REQUEST_SLOT_EMPTY)
			return overdue;
		mailbox->mail = delivery->mail;
		mailbox->state = REQUEST_SLOT_POSTED;
		delivery->posted = true;
		return false;
	}
	if (mailbox->state == REQUEST_SLOT_TAKEN || (mailbox->state == REQUEST_SLOT_POSTED && !overdue))
		return false;
	delivery->succeeded = mailbox->state == REQUEST_SLOT_DONE;
	mailbox->state = REQUEST_SLOT_EMPTY;
	return true;
}

bool
scheduler_request_send(SchedulerRequestKind kind, const void *body, Size size)
{
	Delivery delivery = {.mail.kind = kind};
	SharedDatabase *entry = NULL;

	if (RecoveryInProgress())
		return false;
	shared_keep_database_served();
	if (!shared_request_database(MyDatabaseId))
		return false;
	Assert(size <= SCHEDULER_REQUEST_SIZE);
	memcpy(delivery.mail.body.data, body, size);
	delivery.deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), COLLECTION_TIMEOUT_MS);

	HOLD_INTERRUPTS();
	for (;;)
	{
		bool over;

		LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
		entry = shared_database(MyDatabaseId);
		over = entry == NULL || advance_delivery(&delivery, &entry->mailbox);
		LWLockRelease(shared_lock());
		if (over)
			break;
		(void) shared_request_database(MyDatabaseId);
		ConditionVariableTimedSleep(&entry->changed, RECHECK_MS, PG_WAIT_EXTENSION);
	}
	ConditionVariableCancelSleep();
	if (entry != NULL)
		ConditionVariableBroadcast(&entry->changed);
	RESUME_INTERRUPTS();
	return delivery.succeeded;
}

bool
scheduler_request_take(SchedulerRequest *mail)
{
	SharedDatabase *entry;
	bool taken;

	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	entry = shared_database(MyDatabaseId);
	taken = entry != NULL && entry->mailbox.state == REQUEST_SLOT_POSTED;
	if (taken)
	{
		*mail = entry->mailbox.mail;
		entry->mailbox.state = REQUEST_SLOT_TAKEN;
	}
	LWLockRelease(shared_lock());
	return taken;
}

void
scheduler_request_answer(bool succeeded)
{
	SharedDatabase *entry;

	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	entry = shared_database(MyDatabaseId);
	if (entry != NULL && entry->mailbox.state == REQUEST_SLOT_TAKEN)
		entry->mailbox.state = succeeded ? REQUEST_SLOT_DONE : REQUEST_SLOT_FAILED;
	LWLockRelease(shared_lock());
	if (entry != NULL)
		ConditionVariableBroadcast(&entry->changed);
}
