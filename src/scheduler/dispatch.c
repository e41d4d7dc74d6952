/*
 * dispatch.c
 *	  Decide which tables to refresh now, and vouch for those that need none.
 *
 * A table that falls due and is dirty gets a job, which takes its ancestors
 * in.  One that seems clean gets a probe: when capture has passed the end of
 * the WAL and it still seems so, it was right at the time of the probe.  One
 * probe serves every clean table, and writes nothing.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "capture/status.h"
#include "util/freshness.h"
#include "scheduler/maintenance/restored_tables.h"
#include "scheduler/dispatch.h"
#include "scheduler/pool/pool_manager.h"
#include "scheduler/policy.h"
#include "scheduler/task_queue.h"

/* Without a slot every refresh is a rebuild, so they stay rare. */
#define NO_SLOT_INTERVAL_MS 10000

typedef struct Round
{
	Dispatcher *dispatcher;
	Schedule *schedule;
	TimestampTz now;
	TimestampTz next;
	bool has_slot;
	bool wants_probe;
} Round;

static int64
own_lag(const ScheduledTable *table)
{
	const TargetLag *lag = &table->node->definition->lag;

	/* Nothing would ask for the first load of a table that only follows others. */
	return !table->loaded && lag->kind != LAG_MANUAL ? 0 : lag->microseconds;
}

static List *
pipeline_of(const Schedule *schedule, const ScheduledTable *target)
{
	List *members = graph_pipeline(target->node, true);
	ListCell *cell;

	foreach(cell, members)
		lfirst(cell) = &schedule->tables[((GraphNode *) lfirst(cell))->position];
	return members;
}

static void
advance_idle_tables(const Schedule *schedule, TimestampTz time)
{
	for (int i = 0; i < schedule->count; i++)
	{
		ScheduledTable *table = &schedule->tables[i];

		if (table->dirty || OidIsValid(table->running_for) || table->node->suspended_by != NULL ||
			table->node->effective_lag == NO_LAG)
			continue;
		table->fresh_at = Max(table->fresh_at, time);
		if (table->node->manual_root == NULL)
			freshness_advance(table->relid, time);
	}
}

/* Returns whether it needs a job now. */
static bool
check_due(Round *round, ScheduledTable *table)
{
	int64 lag = own_lag(table);

	/* Until its job is over, only another job can tell how a released table stands. */
	bool needs_job = table->dirty || OidIsValid(table->running_for);

	if (lag == NO_LAG || table->node->suspended_by != NULL || schedule_is_taken(table))
		return false;
	if (!table->loaded && restored_table_must_wait(table, round->now))
		return false;
	table->deadline = table->fresh_at + lag;
	table->due = table->loaded ? policy_due(table->fresh_at, lag, table->duration) : round->now;
	table->due = Max(table->due, Max(table->retry_at, table->postponed_until));
	if (!round->has_slot)
		table->due = Max(table->due, TimestampTzPlusMilliseconds(table->fresh_at, NO_SLOT_INTERVAL_MS));

	if (table->due > round->now)
		round->next = Min(round->next, table->due);
	else if (!needs_job)
		round->wants_probe = true;
	return table->due <= round->now && needs_job;
}

/*
 * Claim a table's pipeline for this round, if none of it is running or claimed.
 * Ancestors that take turns at running could starve it, so once it is late it
 * also holds back the idle ones, for as long as their own lags can bear.
 */
static bool
claim_pipeline(Round *round, ScheduledTable *target)
{
	List *members = pipeline_of(round->schedule, target);
	TimestampTz blocked_since = DT_NOEND;
	bool is_late = target->deadline < round->now;
	ListCell *cell;

	if (target->claimed)
		return false;
	foreach(cell, members)
	{
		const ScheduledTable *member = lfirst(cell);

		if (schedule_is_taken(member))
			blocked_since = Min(blocked_since, member->running_since);
		target->deadline = Min(target->deadline, member->deadline);
	}

	foreach(cell, members)
	{
		ScheduledTable *member = lfirst(cell);
		TimestampTz patience = round->now - member->node->effective_lag / 2;

		if (blocked_since == DT_NOEND)
			member->claimed = true;
		else if (is_late && blocked_since > patience && !member->claimed)
		{
			member->claimed = true;
			round->next = Min(round->next, round->now + (blocked_since - patience));
		}
	}
	return blocked_since == DT_NOEND;
}

static int
compare_deadlines(const ListCell *a, const ListCell *b)
{
	const ScheduledTable *left = lfirst(a);
	const ScheduledTable *right = lfirst(b);

	/* Of two that share a late ancestor, the staler goes first. */
	if (left->deadline == right->deadline)
		return timestamptz_cmp_internal(left->due, right->due);
	return timestamptz_cmp_internal(left->deadline, right->deadline);
}

static void
start_job(Round *round, ScheduledTable *target)
{
	List *members = pipeline_of(round->schedule, target);
	Job job = {JOB_REFRESH, target->relid, target->due, round->now};
	ListCell *cell;

	foreach(cell, members)
		if (schedule_is_taken(lfirst(cell)))
			return;
	task_queue_submit_until(target->deadline);
	target->is_queued = !pool_manager_submit(pool_manager_find(schedule_warehouse(target)), &job);
	if (target->is_queued)
		return;
	target->time_queued = round->now - target->due;
	target->wal_end = capture_wal_end();

	foreach(cell, members)
	{
		ScheduledTable *member = lfirst(cell);

		member->running_for = target->relid;
		member->running_since = round->now;
		member->released = false;
		member->dirty = false;
		member->seen_stamp = round->schedule->latest_stamp;
	}
}

static void
start_jobs(Round *round)
{
	Schedule *schedule = round->schedule;
	List *due = NIL;
	List *ready = NIL;
	ListCell *cell;

	/* Consumers first: a consumer's job does its producers' work as well. */
	for (int i = schedule->count - 1; i >= 0; i--)
	{
		schedule->tables[i].claimed = schedule->tables[i].is_queued = false;
		schedule->tables[i].deadline = DT_NOEND;
		if (check_due(round, &schedule->tables[i]))
			due = lappend(due, &schedule->tables[i]);
	}
	foreach(cell, due)
	{
		ScheduledTable *table = lfirst(cell);

		/* While it waits for its own warehouse, it must not hold back ancestors on others. */
		table->is_queued = !table->claimed && !pool_manager_has_room(pool_manager_find(schedule_warehouse(table)));
		if (!table->is_queued && claim_pipeline(round, table))
			ready = lappend(ready, table);
	}

	list_sort(ready, compare_deadlines);
	foreach(cell, ready)
		start_job(round, lfirst(cell));
}

static void
start_probe(Round *round)
{
	Dispatcher *dispatcher = round->dispatcher;

	dispatcher->probe_time = GetCurrentTimestamp();
	dispatcher->probe_position = capture_wal_end();
	capture_wake_scheduler_at(dispatcher->probe_position);
	if (capture_status().position >= dispatcher->probe_position)
		round->next = round->now;
	else
		capture_request(dispatcher->probe_position);
}

TimestampTz
dispatch_due_tables(Dispatcher *dispatcher)
{
	/* Read before the stamps, which capture sets before it moves on. */
	CaptureStatus capture = capture_status();
	Round round = {dispatcher, &dispatcher->schedule, GetCurrentTimestamp(), DT_NOEND, capture.phase == CAPTURE_RUNNING};

	if (!round.has_slot && capture.phase != CAPTURE_NO_SLOT)
		return DT_NOEND;

	schedule_notice_changes(round.schedule, !round.has_slot || capture.epoch != dispatcher->epoch);
	dispatcher->epoch = capture.epoch;
	if (!XLogRecPtrIsInvalid(dispatcher->probe_position) && capture.position >= dispatcher->probe_position)
	{
		advance_idle_tables(round.schedule, dispatcher->probe_time);
		dispatcher->probe_position = InvalidXLogRecPtr;
	}

	start_jobs(&round);
	if (round.wants_probe && XLogRecPtrIsInvalid(dispatcher->probe_position))
		start_probe(&round);
	return round.next;
}

static void
finish_target(ScheduledTable *target, const JobEvent *event, bool succeeded)
{
	TimestampTz now = GetCurrentTimestamp();
	int64 lag = target->loaded ? target->node->effective_lag : USECS_PER_SEC;
	bool unrecorded = event->kind == JOB_FINISHED && event->result.outcome == SCHEDULED_UNRECORDED;

	target->unrecorded_failures = unrecorded ? target->unrecorded_failures + 1 : 0;
	if (unrecorded)
		target->postponed_until = policy_retry(now, lag, target->unrecorded_failures);
	else if (!succeeded)
		target->postponed_until = policy_postpone(now, lag);
	else if (event->result.was_ordinary)
		target->duration = policy_expected_duration(target->duration, now - event->job.started);
	target->loaded |= succeeded;
	target->was_postponed = event->kind == JOB_FINISHED && event->result.outcome == SCHEDULED_POSTPONED;
}

void
dispatch_handle_event(Dispatcher *dispatcher, const JobEvent *event)
{
	const Schedule *schedule = &dispatcher->schedule;
	ScheduledTable *target = schedule_find(schedule, event->job.object);
	bool is_over = event->kind != JOB_RELEASED_ANCESTORS;
	bool succeeded = event->kind == JOB_FINISHED && event->result.outcome == SCHEDULED_DONE;

	for (int i = 0; i < schedule->count; i++)
	{
		ScheduledTable *table = &schedule->tables[i];

		if (table->running_for != event->job.object || (table == target && !is_over))
			continue;
		if (succeeded || !is_over)
			table->fresh_at = Max(table->fresh_at, event->result.instant);
		table->released = !is_over;
		if (is_over)
		{
			table->running_for = InvalidOid;
			table->dirty |= !succeeded || event->result.more_follows;
		}
	}
	if (target != NULL && is_over)
		finish_target(target, event, succeeded);
}
