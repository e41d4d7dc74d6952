/*
 * scheduled.c
 *	  Refresh a pipeline in a background worker, which can commit as it goes.
 *
 * The slowest member and those that read it form a second stage.  The first is
 * committed before it starts, and stays locked only until the second has its
 * snapshot.  So a slow consumer neither holds up a fast producer nor sees it
 * move.  Both stages stand at one instant only if the base tables that the
 * second reads for itself stood still in between; if not, they share one.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/locks.h"
#include "notify/notify.h"
#include "delta/calls.h"
#include "refresh/pipeline.h"
#include "refresh/scheduled.h"
#include "util/attempt.h"
#include "util/freshness.h"
#include "util/settings.h"

#define SLOW_REFRESH (50 * INT64CONST(1000))

typedef struct Stages
{
	List *first;
	List *second;
	bool is_slow; /* the second is, or may be */
} Stages;

static void
suspend_for_errors(Oid relid, int failures)
{
	Definition *definition = definition_read(relid);

	if (definition->suspension != NOT_SUSPENDED)
		return;
	definition->suspension = SUSPENDED_BY_ERRORS;
	definition_write(definition);
	ereport(WARNING,
			(errmsg("dynamic table \"%s\" is suspended after %d failed refreshes", get_rel_name(relid), failures),
			 errhint("Mend the cause, and then call dynamic_tables.resume().")));
}

static void
notify_failure(const HistoryEntry *entry)
{
	Notification notification = notify_about_table(TOPIC_REFRESH_FAILED, "REFRESH_FAILED", entry->relid);

	notification.error = entry->message;
	notify_add_time(&notification.details, "refreshStartTime", entry->start_time);
	notify_add_time(&notification.details, "refreshEndTime", entry->end_time);
	notify_add_text(&notification.details, "errorCode", unpack_sql_state(entry->error_code));
	notify_send(&notification);
}

static void
record_failure(const HistoryEntry *entry, bool counts)
{
	TableStatus status;

	/* The lock keeps a DROP from deleting the same rows. */
	if (!ConditionalLockRelationOid(entry->relid, AccessShareLock) || !is_dynamic_table(entry->relid))
		return;
	history_add(entry);
	if (!counts)
		return;

	ereport(LOG, (errmsg("could not refresh dynamic table \"%s\": %s", get_rel_name(entry->relid), entry->message)));
	notify_failure(entry);
	status = status_read(entry->relid, NULL);
	status.failures += status.failures < INT_MAX;
	status.failed_at = entry->end_time;
	status_write(&status);
	definition_announce(entry->relid);
	if (setting_suspend_after_failures > 0 && status.failures >= setting_suspend_after_failures)
		suspend_for_errors(entry->relid, status.failures);
}

void
scheduled_record_abort(Oid target, TimestampTz started, const ErrorData *error, bool counts)
{
	HistoryEntry entry = {.relid = target, .trigger = TRIGGER_SCHEDULED, .data_timestamp = started, .start_time = started};

	history_set_error(&entry, error_is_interruption(error) ? STATE_CANCELLED : STATE_FAILED, error);
	record_failure(&entry, counts && lock_take(target, LOCK_TO_REFRESH, LOCK_NO_WAIT));
}

static void
run_members(const Pipeline *pipeline, List *members, const Instant *instant, const ScheduledObserver *observer)
{
	ListCell *cell;

	pipeline_run(pipeline, members, instant, observer->reached);
	pipeline_require_one_instant(pipeline, members);
	foreach(cell, members)
	{
		Member *member = lfirst(cell);

		if (member->blocker != NULL && !member->failure_recorded)
			record_failure(&member->refresh.entry, member->error != NULL);
		member->failure_recorded = member->blocker != NULL;
	}
	observer->reached(InvalidOid);
}

static void
commit_members(List *members, Instant *instant)
{
	ListCell *cell;

	instant_release(instant);
	transaction_commit();
	foreach(cell, members)
	{
		const Member *member = lfirst(cell);

		if (member->blocker == NULL)
			freshness_advance(member->node->relid, member->refresh.entry.data_timestamp);
	}
	transaction_begin();
}

static int64
expected_duration(const Member *member)
{
	const Refresh *refresh = &member->refresh;

	if (member->blocker != NULL)
		return 0;

	/* However quick a model was the last time, it may not be now. */
	if (kept_calls_of(refresh->plan) != NIL)
		return PG_INT64_MAX;
	return refresh->status.fingerprint != refresh->fingerprint ? PG_INT64_MAX : refresh->status.duration;
}

static bool
reads_any(const Pipeline *pipeline, const Member *member, List *members)
{
	ListCell *cell;

	foreach(cell, member->node->upstream)
		if (list_member_ptr(members, pipeline->by_position[((GraphNode *) lfirst(cell))->position]))
			return true;
	return false;
}

static Stages
divide(const Pipeline *pipeline)
{
	Member *slowest = llast(pipeline->members);
	Stages stages = {0};
	ListCell *cell;

	foreach(cell, pipeline->members)
		if (expected_duration(lfirst(cell)) > Max(expected_duration(slowest), SLOW_REFRESH))
			slowest = lfirst(cell);
	stages.is_slow = expected_duration(slowest) > SLOW_REFRESH || expected_duration(slowest) == 0;

	foreach(cell, pipeline->members)
		if (lfirst(cell) == slowest || reads_any(pipeline, lfirst(cell), stages.second))
			stages.second = lappend(stages.second, lfirst(cell));
		else
			stages.first = lappend(stages.first, lfirst(cell));
	return stages;
}

/* There is no telling whether such a relation stood still. */
static bool
reads_untracked(const Member *member)
{
	List *bases = list_copy(member->node->bases);
	ListCell *cell;

	if (member->blocker != NULL || !member->refresh.plan->polled)
		return false;
	foreach(cell, member->refresh.plan->sources)
		bases = list_delete_oid(bases, ((DeltaSource *) lfirst(cell))->relid);
	return bases != NIL;
}

/* A manual table that is left out is not locked, and can move between the stages. */
static bool
reads_left_out(const Pipeline *pipeline, const Member *member)
{
	GraphNode *root = member->node->manual_root;

	return root != NULL && pipeline->by_position[root->position] == NULL && list_member_ptr(member->node->upstream, root);
}

static bool
should_split(const Pipeline *pipeline, const Stages *stages)
{
	ListCell *cell;

	foreach(cell, stages->second)
		if (reads_untracked(lfirst(cell)) || reads_left_out(pipeline, lfirst(cell)))
			return false;
	return stages->first != NIL && (stages->is_slow || !pipeline_needs_capture(stages->second, true));
}

/* Returns false, having done nothing, if it cannot stand at the first's instant. */
static bool
run_second_stage(const Pipeline *pipeline, const Stages *stages, const Instant *first, const ScheduledObserver *observer)
{
	List *inputs_before = NIL;
	ListCell *cell;
	ListCell *before;
	Instant instant;

	foreach(cell, stages->second)
		inputs_before = lappend(inputs_before, ((Member *) lfirst(cell))->refresh.inputs);
	instant = pipeline_take_instant(pipeline, stages->second, true);
	forboth(cell, stages->second, before, inputs_before)
	{
		const Member *member = lfirst(cell);

		if (member->blocker == NULL && !inputs_stood_still(lfirst(before), first, member->refresh.inputs, &instant))
		{
			commit_members(NIL, &instant);
			return false;
		}
	}

	foreach(cell, stages->first)
		lock_release(((Member *) lfirst(cell))->node->relid, LOCK_TO_REFRESH, LOCK_PAST_COMMIT);
	observer->released(first->timestamp);

	instant.timestamp = first->timestamp;
	run_members(pipeline, stages->second, &instant, observer);
	commit_members(stages->second, &instant);
	return true;
}

static ScheduledResult
summarize(const Pipeline *pipeline, const Instant *instant)
{
	ScheduledResult result = {.outcome = SCHEDULED_DONE, .instant = instant->timestamp};
	ListCell *cell;

	foreach(cell, pipeline->members)
	{
		const Member *member = lfirst(cell);

		if (member->blocker != NULL)
			result.outcome = SCHEDULED_FAILED;
		result.more_follows |= member->refresh.more_follows;
	}
	result.was_ordinary = ((Member *) llast(pipeline->members))->refresh.was_ordinary;
	return result;
}

ScheduledResult
scheduled_refresh(Oid target, TimestampTz due, const ScheduledObserver *observer)
{
	Pipeline *pipeline = pipeline_open(target, TRIGGER_SCHEDULED, due);
	const GraphNode *node = pipeline != NULL ? graph_find(pipeline->graph, target) : NULL;
	Instant instant;
	Stages stages;

	/* The scheduler may not have heard the latest. */
	if (node == NULL || node->suspended_by != NULL || node->definition->lag.kind == LAG_MANUAL)
		return (ScheduledResult){.outcome = SCHEDULED_POSTPONED};

	instant = pipeline_take_instant(pipeline, pipeline->members, false);
	if (pipeline_is_denied(pipeline))
		pipeline->members = list_make1(llast(pipeline->members));
	stages = divide(pipeline);
	if (should_split(pipeline, &stages))
	{
		run_members(pipeline, stages.first, &instant, observer);
		commit_members(stages.first, &instant);
		if (run_second_stage(pipeline, &stages, &instant, observer))
			return summarize(pipeline, &instant);
		instant = pipeline_take_instant(pipeline, pipeline->members, false);
	}
	run_members(pipeline, pipeline->members, &instant, observer);
	commit_members(pipeline->members, &instant);
	return summarize(pipeline, &instant);
}
