/*
 * pipeline.c
 *	  A dynamic table and its ancestors, to be brought to one instant.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/status.h"
#include "catalog/access.h"
#include "catalog/locks.h"
#include "delta/calls.h"
#include "refresh/pipeline.h"
#include "refresh/plans.h"
#include "util/attempt.h"
#include "util/process.h"

/* After this many tries, queue for the locks in order rather than starve. */
#define POLITE_LOCK_ROUNDS 8

/* After this many, go on although partitions keep being attached. */
#define PREPARATION_ROUNDS 3

/*
 * More writing subtransactions than a process can list slow every snapshot in
 * the server.  So the members of a long pipeline share them, which leaves room
 * for groups that fail and are run again one by one.
 */
#define MAX_GROUPS (PGPROC_MAX_CACHED_SUBXIDS / 2)

typedef struct Group
{
	const Pipeline *pipeline;
	List *members; /* those from "start" and before "end" */
	int start;
	int end;
	const Instant *instant;
	void (*reached)(Oid relid);
} Group;

static void
release_locks(List *relids, int flags)
{
	ListCell *cell;

	foreach(cell, relids)
		lock_release(lfirst_oid(cell), LOCK_TO_REFRESH, flags);
}

/* Take all or none.  Returns the one that was not to be had, or InvalidOid. */
static Oid
take_locks(List *relids, int flags)
{
	ListCell *cell;

	foreach(cell, relids)
		if (flags == 0)
			lock_await_refresh(lfirst_oid(cell));
		else if (!lock_take(lfirst_oid(cell), LOCK_TO_REFRESH, flags))
		{
			release_locks(list_truncate(list_copy(relids), foreach_current_index(cell)), flags);
			return lfirst_oid(cell);
		}
	return InvalidOid;
}

static List *
load_members(Pipeline *pipeline, Oid target, bool scheduled)
{
	GraphNode *node;
	List *relids = NIL;
	ListCell *cell;

	pipeline->graph = graph_load(target);
	pipeline->members = NIL;
	pipeline->by_position = palloc0(list_length(pipeline->graph->nodes) * sizeof(Member *));
	node = graph_find(pipeline->graph, target);
	if (node == NULL)
		return NIL;

	foreach(cell, graph_pipeline(node, scheduled))
	{
		Member *member = palloc0(sizeof(Member));

		member->node = lfirst(cell);
		pipeline->members = lappend(pipeline->members, member);
		pipeline->by_position[member->node->position] = member;
		relids = lappend_oid(relids, member->node->relid);
	}
	list_sort(relids, list_oid_cmp);
	return relids;
}

/*
 * Waiting for a slow table with a fast one's lock in hand would hold up the
 * fast one, so wait with none.  The graph is read again under the locks.
 */
static bool
lock_members(Pipeline *pipeline, Oid target, bool scheduled)
{
	List *relids = load_members(pipeline, target, scheduled);
	Oid awaited = InvalidOid;

	for (int round = 0;; round++)
	{
		int flags = (scheduled ? LOCK_PAST_COMMIT : 0) | (scheduled || round < POLITE_LOCK_ROUNDS ? LOCK_NO_WAIT : 0);
		Oid taken = take_locks(relids, flags);
		List *locked = relids;

		if (OidIsValid(awaited))
			lock_release(awaited, LOCK_TO_REFRESH, 0);
		awaited = taken;
		if (OidIsValid(taken))
		{
			if (scheduled)
				return false;
			if (round + 1 < POLITE_LOCK_ROUNDS)
				lock_await_refresh(taken);
			else
				awaited = InvalidOid;
			continue;
		}

		relids = load_members(pipeline, target, scheduled);
		if (equal(relids, locked))
			return true;
		release_locks(locked, flags);
	}
}

Pipeline *
pipeline_open(Oid target, RefreshTrigger trigger, TimestampTz due)
{
	Pipeline *pipeline = palloc0(sizeof(Pipeline));
	TimestampTz now;
	ListCell *cell;

	plans_sweep();
	pipeline->epoch = capture_await_epoch();
	if (!lock_members(pipeline, target, trigger == TRIGGER_SCHEDULED))
		return NULL;

	now = GetCurrentTimestamp();
	foreach(cell, pipeline->members)
	{
		Member *member = lfirst(cell);

		member->refresh.entry = (HistoryEntry){
			.relid = member->node->relid,
			.trigger = trigger == TRIGGER_CREATION && member->node->relid != target ? TRIGGER_MANUAL : trigger,
			.data_timestamp = now,
			.start_time = now,
			.queued = Max(now - due, 0),
		};
	}
	return pipeline;
}

/* Its detail and context can quote rows that only that table's owner may see. */
static void
pass_on_interruption(ErrorData *error, Oid relid)
{
	if (!access_is_owner(relid, GetUserId()))
		error->detail = error->context = error->internalquery = NULL;
	ReThrowError(error);
}

static void
note_error(Member *member, ErrorData *error)
{
	if (error == NULL)
		return;
	if (error_is_interruption(error) || error_is_contention(error))
		pass_on_interruption(error, member->node->relid);
	member->error = error;
	member->blocker = member;
	history_set_error(&member->refresh.entry, STATE_FAILED, error);
}

static void
prepare_member(void *arg)
{
	Refresh *refresh = arg;
	int level = NewGUCNestLevel();

	if (refresh->entry.trigger == TRIGGER_SCHEDULED)
		process_limit_lock_waits();
	refresh_prepare(refresh);
	AtEOXact_GUC(false, level);
}

/* A view can be replaced until it is locked, which planning does. */
static void
check_graph_is_current(const Pipeline *pipeline, const Member *member)
{
	ListCell *cell;

	foreach(cell, member->refresh.inputs->all)
	{
		const Input *input = lfirst(cell);

		if (input->is_dynamic && !list_member_ptr(member->node->upstream, graph_find(pipeline->graph, input->relid)) &&
			graph_find(graph_load(member->node->relid), input->relid) != NULL)
			ereport(ERROR,
					(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					 errmsg("the inputs of dynamic table \"%s\" changed as its refresh began",
							get_rel_name(member->node->relid))));
	}
}

static void
pipeline_prepare(const Pipeline *pipeline, List *members)
{
	ListCell *cell;

	foreach(cell, members)
	{
		Member *member = lfirst(cell);

		if (member->node->definition->suspension == SUSPENDED_BY_NEW_OWNER && member != llast(pipeline->members))
			access_require_consent(member->node->relid);
		if (member->blocker == NULL)
			note_error(member, attempt_subtransaction(prepare_member, &member->refresh));
		if (member->blocker == NULL)
			check_graph_is_current(pipeline, member);
	}
}

bool
pipeline_needs_capture(List *members, bool even_new)
{
	ListCell *cell;

	foreach(cell, members)
	{
		const Member *member = lfirst(cell);

		if (member->blocker == NULL && inputs_need_capture(member->refresh.inputs, even_new))
			return true;
	}
	return false;
}

static bool
members_are_complete(List *members, const Instant *instant)
{
	bool complete = true;
	ListCell *cell;

	instant_push_snapshot(instant);
	foreach(cell, members)
		complete = complete && (((Member *) lfirst(cell))->blocker != NULL ||
								inputs_are_complete(((Member *) lfirst(cell))->refresh.inputs));
	PopActiveSnapshot();
	return complete;
}

/* No lock of ours keeps a partition from being attached before the snapshot, which would cost a rebuild. */
Instant
pipeline_take_instant(const Pipeline *pipeline, List *members, bool even_new)
{
	for (int round = 1;; round++)
	{
		Instant instant;

		pipeline_prepare(pipeline, members);
		instant = instant_take(pipeline->epoch, pipeline_needs_capture(members, even_new));
		if (round == PREPARATION_ROUNDS || members_are_complete(members, &instant))
			return instant;
		instant_release(&instant);
	}
}

bool
pipeline_is_denied(const Pipeline *pipeline)
{
	const ErrorData *error = ((Member *) llast(pipeline->members))->error;

	return error != NULL && error->sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE;
}

static Member *
failed_ancestor(const Pipeline *pipeline, const Member *member)
{
	ListCell *cell;

	foreach(cell, member->node->upstream)
	{
		const Member *input = pipeline->by_position[((GraphNode *) lfirst(cell))->position];

		if (input != NULL && input->blocker != NULL)
			return input->blocker;
	}
	return NULL;
}

void
pipeline_block(Member *member, Member *failed, const Instant *instant)
{
	HistoryEntry *entry = &member->refresh.entry;

	member->blocker = failed;
	entry->state = STATE_UPSTREAM_FAILED;
	entry->action = ACTION_NONE;
	entry->error_code = 0;
	entry->data_timestamp = instant->timestamp;
	entry->start_time = entry->end_time = GetCurrentTimestamp();

	/* The ancestor's message is not repeated: it may have another owner. */
	history_set_message(entry, psprintf("the refresh of \"%s\" failed", get_rel_name(failed->node->relid)));
}

static void
run_member(const Group *group, Member *member, bool alone)
{
	const Pipeline *pipeline = group->pipeline;
	const Instant *instant = group->instant;
	Member *failed = failed_ancestor(pipeline, member);
	Instant its_own = *instant;

	if (group->reached != NULL)
		group->reached(member->node->relid);

	/* What rests on a table that is left out is only as fresh as that. */
	if (member->node->manual_root != NULL && pipeline->by_position[member->node->manual_root->position] == NULL)
		its_own.timestamp = status_read(member->node->manual_root->relid, instant->snapshot).data_timestamp;

	if (member->blocker != NULL)
		return;
	if (failed != NULL)
		pipeline_block(member, failed, instant);
	else if (alone)
		note_error(member, refresh_run(&member->refresh, &its_own));
	else
		refresh_run_once(&member->refresh, &its_own);
}

static void
run_together(void *arg)
{
	const Group *group = arg;

	for (int i = group->start; i < group->end; i++)
		run_member(group, list_nth(group->members, i), false);
}

/* Returns false, having changed nothing, if its members have to run one by one. */
static bool
try_together(Group *group)
{
	ErrorData *error;

	if (group->end - group->start == 1)
		return false;

	/* A model that is down would be waited for twice. */
	for (int i = group->start; i < group->end; i++)
	{
		const Member *member = list_nth(group->members, i);

		if (member->blocker == NULL && kept_calls_of(member->refresh.plan) != NIL)
			return false;
	}
	error = attempt_subtransaction(run_together, group);
	if (error != NULL && (error_is_interruption(error) || error_is_contention(error)))
		pass_on_interruption(error, InvalidOid);
	return error == NULL;
}

void
pipeline_run(const Pipeline *pipeline, List *members, const Instant *instant, void (*reached)(Oid relid))
{
	int count = list_length(members);
	int size = (count + MAX_GROUPS - 1) / MAX_GROUPS;

	for (int start = 0; start < count; start += size)
	{
		Group group = {pipeline, members, start, Min(start + size, count), instant, reached};

		if (try_together(&group))
			continue;
		for (int i = group.start; i < group.end; i++)
		{
			Member *member = list_nth(members, i);

			run_member(&group, member, true);
			if (member->error != NULL && member->refresh.entry.trigger != TRIGGER_SCHEDULED)
				return;
		}
	}
}

/* Only a recomputation can read such rows and succeed, and it then stores no sum of partitions. */
bool
pipeline_passed_instant(const Pipeline *pipeline, List *members)
{
	ListCell *cell;

	foreach(cell, list_length(pipeline->members) > 1 ? members : NIL)
	{
		const Member *member = lfirst(cell);
		RefreshAction action = member->refresh.entry.action;

		if (member->blocker == NULL && (action == ACTION_FULL || action == ACTION_REINITIALIZE) &&
			status_read(member->node->relid, NULL).membership == 0)
			return true;
	}
	return false;
}

void
pipeline_require_one_instant(const Pipeline *pipeline, List *members)
{
	if (pipeline_passed_instant(pipeline, members))
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("a source gained or lost a partition or child during the refresh"),
				 errhint("Refresh the table again.")));
}
