/*
 * status.c
 *	  How far capture has got: publishing it, and waiting for it.
 *
 * The deadlock detector cannot see these waits, so each has its own end.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "capture/slot.h"
#include "capture/status.h"
#include "catalog/storage.h"
#include "runtime/settings.h"

#define STALL_TIMEOUT_MS 30000
#define RECHECK_MS 100

#define STALL_MESSAGE "change capture is not making progress"

typedef struct Waiter
{
	CaptureStatus status;
	TimestampTz last_progress;
	ConditionVariable *changed;
} Waiter;

static CaptureStatus
read_status(ConditionVariable **changed)
{
	CaptureStatus status = {CAPTURE_DOWN};
	SharedDatabase *entry;

	LWLockAcquire(shared_lock(), LW_SHARED);
	entry = shared_database(MyDatabaseId);
	if (entry != NULL)
		status = entry->capture;
	*changed = entry != NULL ? &entry->changed : NULL;
	LWLockRelease(shared_lock());
	return status;
}

CaptureStatus
capture_status(void)
{
	ConditionVariable *changed;

	return read_status(&changed);
}

static Waiter
begin_waiting(void)
{
	Waiter waiter = {.last_progress = GetCurrentTimestamp()};

	waiter.status = read_status(&waiter.changed);
	return waiter;
}

static void
report_stall(const CaptureStatus *status)
{
	ConditionVariableCancelSleep();
	ereport(ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg(STALL_MESSAGE),
			 status->last_error[0] != '\0'	 ? errdetail("Its last error was: %s", status->last_error)
			 : status->phase == CAPTURE_DOWN ? errdetail("The capture worker has not started.")
											 : errdetail("The capture worker may be waiting for a lock."),
			 status->last_error[0] == '\0' && status->phase == CAPTURE_DOWN
				 ? errhint("If no worker slot is free, run ALTER SYSTEM SET max_worker_processes = %d; "
						   "and then restart the server.",
						   max_worker_processes + 8)
				 : errhint("See the server log.")));
}

bool
capture_error_is_stall(const ErrorData *error)
{
	return error->message_id != NULL && strcmp(error->message_id, STALL_MESSAGE) == 0;
}

static void
wait_for_news(Waiter *waiter)
{
	uint64 heartbeat = waiter->status.heartbeat;

	if (waiter->changed != NULL)
		ConditionVariableTimedSleep(waiter->changed, RECHECK_MS, PG_WAIT_EXTENSION);
	else if (!shared_request_database(MyDatabaseId))
		report_stall(&waiter->status);

	waiter->status = read_status(&waiter->changed);
	if (waiter->status.heartbeat != heartbeat)
		waiter->last_progress = GetCurrentTimestamp();
	else if (TimestampDifferenceExceeds(waiter->last_progress, GetCurrentTimestamp(), STALL_TIMEOUT_MS))
		report_stall(&waiter->status);
}

uint64
capture_await_epoch(void)
{
	Oid extension = storage_extension();
	Waiter waiter = begin_waiting();
	const CaptureStatus *status = &waiter.status;

	if (status->extension == extension && status->phase == CAPTURE_RUNNING)
		return status->epoch;
	settings_require_server();
	slot_require_room();
	if (storage_extension_is_uncommitted())
		return 0;

	while (status->extension != extension || status->phase != CAPTURE_RUNNING)
		wait_for_news(&waiter);
	ConditionVariableCancelSleep();
	return status->epoch;
}

XLogRecPtr
capture_wal_end(void)
{
	XLogRecPtr position = GetXLogInsertRecPtr();

	/* That is where the next record will start, which may be past a header. */
	if (XLogSegmentOffset(position, wal_segment_size) == SizeOfXLogLongPHD)
		return position - SizeOfXLogLongPHD;
	if (position % XLOG_BLCKSZ == SizeOfXLogShortPHD)
		return position - SizeOfXLogShortPHD;
	return position;
}

void
capture_request(XLogRecPtr position)
{
	XLogFlush(position);
	shared_wake(ROLE_CAPTURE);
}

bool
capture_await(XLogRecPtr position, uint64 epoch)
{
	Waiter waiter = begin_waiting();
	const CaptureStatus *status = &waiter.status;

	if (status->position < position)
		capture_request(position);

	/* A worker that is restarted carries on with the same epoch. */
	while (status->epoch == epoch && status->position < position)
		wait_for_news(&waiter);
	ConditionVariableCancelSleep();
	return status->epoch == epoch;
}

/* Returns with the lock held. */
static SharedDatabase *
begin_publishing(void)
{
	SharedDatabase *entry;

	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	entry = shared_database(MyDatabaseId);
	if (entry == NULL)
		elog(FATAL, "dynamic_tables no longer serves this database");
	return entry;
}

void
capture_wake_scheduler_at(XLogRecPtr position)
{
	begin_publishing()->capture.awaited = position;
	LWLockRelease(shared_lock());
}

void
capture_publish_phase(CapturePhase phase, Oid extension, uint64 epoch)
{
	SharedDatabase *entry = begin_publishing();
	CaptureStatus *status = &entry->capture;

	status->phase = phase;
	status->since = GetCurrentTimestamp();
	status->extension = extension;
	if (status->epoch != epoch)
		status->position = InvalidXLogRecPtr;
	status->epoch = epoch;
	LWLockRelease(shared_lock());
	ConditionVariableBroadcast(&entry->changed);
	shared_wake(ROLE_SCHEDULER);
}

/* Going over the same WAL again, only to fail at the same place, is no progress. */
static void
beat(CaptureStatus *status)
{
	if (status->last_error[0] == '\0')
		status->heartbeat++;
}

void
capture_publish_position(XLogRecPtr position)
{
	SharedDatabase *entry = begin_publishing();
	CaptureStatus *status = &entry->capture;
	bool awaited = status->position < status->awaited && position >= status->awaited;

	if (position > status->position)
		status->last_error[0] = '\0';
	status->position = Max(status->position, position);
	beat(status);
	LWLockRelease(shared_lock());
	ConditionVariableBroadcast(&entry->changed);
	if (awaited)
		shared_wake(ROLE_SCHEDULER);
}

void
capture_publish_error(const char *message)
{
	CaptureStatus *status = &begin_publishing()->capture;

	strlcpy(status->last_error, message,
			pg_mbcliplen(message, (int) strlen(message), sizeof(status->last_error) - 1) + 1);
	LWLockRelease(shared_lock());
}

void
capture_heartbeat(void)
{
	beat(&begin_publishing()->capture);
	LWLockRelease(shared_lock());
}
