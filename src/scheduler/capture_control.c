/*
 * capture_control.c
 *	  Keep a database's capture worker and replication slot only while they are needed.
 *
 * They are needed while the database has a consumer, that is, a dynamic table or a stream, or while
 * a transaction may be creating the first.  Such a transaction takes a lock with
 * shared_keep_database_served() before it asks for capture.  The scheduler drops the slot only
 * under the conflicting lock, and only after it has seen capture exit.
 *
 * Capture is started only during the database's turn (turns.c).  After the turn it is told to stop,
 * once it has read the WAL that there was when the turn began.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "capture/slot.h"
#include "capture/slot_reserve.h"
#include "capture/status.h"
#include "catalog/extension.h"
#include "catalog/graph.h"
#include "catalog/private_table.h"
#include "scheduler/capture_backoff.h"
#include "scheduler/capture_control.h"
#include "scheduler/transaction.h"
#include "stream/restored.h"
#include "util/process.h"

/*
 * How often to check the catalog for consumers.  The slot outlasts its last use by this long, so
 * that a drop and a new creation share one.
 */
#define REVIEW_INTERVAL_MS 1000

typedef enum CaptureNeed
{
	NEED_UNKNOWN,	   /* capture is not needed, but there may be a slot to drop */
	NEED_NONE,		   /* capture is not needed, and there is no slot */
	NEED_FOR_NOW,	   /* needed for an open transaction, or for the tables in the schedule */
	NEED_FOR_CONSUMERS /* needed for consumers that were seen in the catalog */
} CaptureNeed;

static struct
{
	Supervised process;
	bool was_told_to_stop; /* so its exit is no failure */

	/* The need, and the time, the end of the WAL and Turn.requests when it was last reviewed. */
	CaptureNeed need;
	TimestampTz reviewed_at;
	XLogRecPtr reviewed_wal_end;
	uint64 reviewed_requests;

	TimestampTz turn_began;
	XLogRecPtr goal; /* the end of the WAL when that turn began */
} control;

bool
capture_control_has_consumers(void)
{
	return private_table_keys(PRIVATE_STREAMS) != NIL || restored_streams() != NIL || graph_load_all()->nodes != NIL;
}

static bool
should_capture(void)
{
	return control.need == NEED_FOR_NOW || control.need == NEED_FOR_CONSUMERS;
}

/* Find out from the catalog whether capture is needed.  If it is not, and has exited, drop the slot. */
static CaptureNeed
find_need(void)
{
	Assert(IsTransactionState());
	if (capture_control_has_consumers())
		return NEED_FOR_CONSUMERS;
	if (!shared_try_lock_unused_database())
		return should_capture() || slot_exists() ? NEED_FOR_NOW : NEED_UNKNOWN;

	/* The first consumer may have committed just before the lock was taken. */
	if (capture_control_has_consumers())
		return NEED_FOR_CONSUMERS;
	if (capture_control_is_running())
		return NEED_UNKNOWN;
	slot_discard();
	capture_publish_phase(CAPTURE_DOWN, InvalidOid, 0);
	return NEED_NONE;
}

static void
review_need(void *need)
{
	*(CaptureNeed *) need = find_need();
}

/*
 * Is it time to call find_need()?  No consumer appears without a request, and none disappears
 * without writing WAL.
 */
static bool
review_is_due(const Turn *turn, TimestampTz now)
{
	if (!should_capture() && turn->requests != control.reviewed_requests)
		return true;
	if (control.need == NEED_NONE || (control.need == NEED_FOR_CONSUMERS && capture_wal_end() == control.reviewed_wal_end))
		return false;
	return TimestampDifferenceExceeds(control.reviewed_at, now, REVIEW_INTERVAL_MS);
}

static void
update_need(const Turn *turn, bool has_tables)
{
	TimestampTz now = GetCurrentTimestamp();
	CaptureNeed need = NEED_UNKNOWN;

	if (has_tables || turn->capture_is_awaited)
	{
		control.need = NEED_FOR_NOW;
		control.reviewed_at = now;
	}
	else if (review_is_due(turn, now))
	{
		control.reviewed_at = now;
		control.reviewed_wal_end = capture_wal_end();
		control.reviewed_requests = turn->requests;
		if (scheduler_try_transaction(review_need, &need))
			control.need = need;
		else
			control.need = should_capture() ? NEED_FOR_NOW : NEED_UNKNOWN;
	}
}

/* Tell the launcher whether the database needs a process for capture, and capture whether to stop. */
static void
publish_orders(bool is_needed, bool must_stop)
{
	SharedDatabase *entry = shared_lock_own_database();

	entry->needs_capture = is_needed;
	entry->capture_must_stop = must_stop;
	LWLockRelease(shared_lock());
	if (must_stop && capture_control_is_running())
	{
		control.was_told_to_stop = true;
		process_directory_wake(ROLE_CAPTURE);
	}
}

static void
note_exit(void)
{
	if (!process_note_exit(&control.process, !control.was_told_to_stop))
		return;
	control.was_told_to_stop = false;
	control.reviewed_at = 0;
}

/* Have capture read up to the present end of the WAL, which is the least that it does in a turn. */
static void
begin_turn(const Turn *turn)
{
	Assert(turn->is_held);
	control.turn_began = turn->began;
	control.goal = capture_wal_end();
	capture_request(control.goal);
}

static void
report_no_slot(void *arg)
{
	slot_report_no_room(WARNING);
	capture_publish_phase(CAPTURE_NO_SLOT, installed_extension(), 0);
}

TimestampTz
capture_control_work(const Turn *turn, bool has_tables)
{
	bool can_run;
	bool must_go_on;

	note_exit();
	update_need(turn, has_tables);
	can_run = should_capture() && (capture_control_is_running() || slot_has_room());
	if (should_capture() && !can_run && capture_status().phase != CAPTURE_NO_SLOT)
		(void) scheduler_try_transaction(report_no_slot, NULL);
	if (can_run && turn->is_held && turn->began != control.turn_began)
		begin_turn(turn);

	/* If capture were stopped before its goal, it might never get through a long transaction. */
	must_go_on = turn->is_held || turn->capture_is_awaited || !capture_control_has_caught_up();
	publish_orders(can_run, !can_run || !must_go_on);

	if (!can_run || !turn->is_held || !capture_backoff_allow_start())
		return DT_NOEND;
	return process_supervise(&control.process, ROLE_CAPTURE, MyDatabaseId);
}

bool
capture_control_is_needed(void)
{
	return control.need != NEED_NONE;
}

bool
capture_control_has_caught_up(void)
{
	CaptureStatus status = capture_status();

	return !should_capture() || status.phase == CAPTURE_NO_SLOT ||
		   (status.phase == CAPTURE_RUNNING && status.position >= control.goal);
}

bool
capture_control_is_running(void)
{
	return control.process.handle != NULL;
}

void
capture_control_terminate(void)
{
	if (capture_control_is_running())
		TerminateBackgroundWorker(control.process.handle);
	process_forget(&control.process);
	memset(&control, 0, sizeof(control));
}
