/*
 * scheduler_request.c
 *	  Have the scheduler do a small thing in a transaction of its own.
 *
 * The sender withdraws its request if the scheduler does not take it in time, or if a cancel
 * comes first.  Once the request is taken, the sender cannot be interrupted.  That wait is
 * short, because the scheduler never waits long for a lock.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "util/shared.h"

/* Long enough for a scheduler to be started, or for its database to get a turn. */
#define TAKE_TIMEOUT_MS 5000
#define RECHECK_MS 100

/* The state of scheduler_request_send(). */
typedef struct RequestSender
{
	SchedulerRequest request;
	bool posted; /* the slot holds this request */
	bool succeeded;
	TimestampTz deadline; /* for the scheduler to take it */
} RequestSender;

/*
 * Post the request if the slot is free, or collect its answer, or withdraw it if it is
 * overdue.  Returns true when the sender has nothing more to wait for.
 */
static bool
advance_request(RequestSender *sender, RequestSlot *slot)
{
	bool overdue = GetCurrentTimestamp() >= sender->deadline || QueryCancelPending || ProcDiePending;

	Assert(LWLockHeldByMeInMode(shared_lock(), LW_EXCLUSIVE));
	if (!sender->posted)
	{
		if (overdue || slot->state != REQUEST_SLOT_EMPTY)
			return overdue;
		slot->request = sender->request;
		slot->state = REQUEST_SLOT_POSTED;
		sender->posted = true;
		return false;
	}
	if (slot->state == REQUEST_SLOT_TAKEN || (slot->state == REQUEST_SLOT_POSTED && !overdue))
		return false;
	sender->succeeded = slot->state == REQUEST_SLOT_DONE;
	slot->state = REQUEST_SLOT_EMPTY;
	return true;
}

bool
scheduler_request_send(SchedulerRequestKind kind, const void *body, Size size)
{
	RequestSender sender = {.request.kind = kind};
	SharedDatabase *entry = NULL;

	if (RecoveryInProgress())
		return false;
	shared_keep_database_served();
	if (!shared_request_database(MyDatabaseId))
		return false;
	Assert(size <= SCHEDULER_REQUEST_SIZE);
	memcpy(sender.request.body.data, body, size);
	sender.deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), TAKE_TIMEOUT_MS);

	HOLD_INTERRUPTS();
	for (;;)
	{
		bool over;

		LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
		entry = shared_database(MyDatabaseId);
		over = entry == NULL || advance_request(&sender, &entry->request_slot);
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
	return sender.succeeded;
}

bool
scheduler_request_take(SchedulerRequest *request)
{
	SharedDatabase *entry;
	bool taken;

	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	entry = shared_database(MyDatabaseId);
	taken = entry != NULL && entry->request_slot.state == REQUEST_SLOT_POSTED;
	if (taken)
	{
		*request = entry->request_slot.request;
		entry->request_slot.state = REQUEST_SLOT_TAKEN;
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
	if (entry != NULL && entry->request_slot.state == REQUEST_SLOT_TAKEN)
		entry->request_slot.state = succeeded ? REQUEST_SLOT_DONE : REQUEST_SLOT_FAILED;
	LWLockRelease(shared_lock());
	if (entry != NULL)
		ConditionVariableBroadcast(&entry->changed);
}
