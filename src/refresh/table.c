/*
 * table.c
 *	  Refresh one dynamic table, whose inputs already stand at the instant.
 *
 * There are three ways to do it, each the fallback of the one before, since
 * the first two can fail where the query itself would not.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/access.h"
#include "catalog/graph.h"
#include "catalog/locks.h"
#include "expectation/expectation.h"
#include "refresh/activity.h"
#include "refresh/method.h"
#include "refresh/observer.h"
#include "refresh/plans.h"
#include "refresh/state.h"
#include "refresh/table.h"
#include "refresh/target/output.h"
#include "refresh/target/result.h"
#include "source/function_reads.h"
#include "source/identity_dump.h"
#include "source/obstacle.h"
#include "source/timescale.h"
#include "source/tracking_stop.h"
#include "util/attempt.h"
#include "util/owner.h"

#define MEMBERS_CHANGED "a source gained or lost a partition or child during the refresh"

const RefreshObserver *refresh_observer;

static RowSet *
host_source_changes(void *arg, const DeltaSource *source)
{
	return inputs_read_changes(((Refresh *) arg)->inputs, source);
}

static Oid
host_create_store(void *arg, const DeltaStateSpec *spec)
{
	return state_create(((Refresh *) arg)->entry.relid, spec);
}

static void
host_index_store(void *arg, const DeltaStateSpec *spec, Oid relid)
{
	state_index(spec, relid);
}

static Oid
host_find_store(void *arg, int number)
{
	return state_find(((Refresh *) arg)->entry.relid, number);
}

static DeltaHost
host_for(Refresh *refresh)
{
	return (DeltaHost){
		.arg = refresh,
		.source_changes = host_source_changes,
		.create_store = host_create_store,
		.index_store = host_index_store,
		.find_store = host_find_store,
	};
}

/* An ancestor is locked and refreshed for its consumer even where its log is not read. */
static void
require_leave_of_ancestors(const Refresh *refresh)
{
	ListCell *cell;

	foreach(cell, graph_find(graph_load(refresh->entry.relid), refresh->entry.relid)->upstream)
		access_require_tracking(((GraphNode *) lfirst(cell))->relid, refresh->owner);
}

void
refresh_prepare(Refresh *refresh)
{
	Oid relid = refresh->entry.relid;
	Relation table = try_table_open(relid, RowExclusiveLock);
	SavedIdentity caller;

	access_require_dynamic(relid);
	refresh->owner = table->rd_rel->relowner;
	refresh->definition = definition_read(relid);
	refresh->status = status_read(relid, NULL);

	/* It can have been given away until it was locked. */
	if (refresh->definition->suspension == SUSPENDED_BY_NEW_OWNER &&
		(refresh->entry.trigger == TRIGGER_SCHEDULED || !access_is_owner(relid, GetUserId())))
		access_require_consent(relid);

	caller = owner_enter(refresh->owner, refresh->definition->settings);
	timescale_prepare_to_read();
	refresh->plan = plans_get(table, refresh->definition, &refresh->fingerprint);
	refresh->fingerprint += refresh->plan->precautions;
	function_reads_lock(refresh->plan);
	if (refresh->definition->mode == REFRESH_INCREMENTAL && !refresh->plan->incremental)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("dynamic table \"%s\" cannot be refreshed incrementally: %s",
						RelationGetRelationName(table), refresh->plan->full_reason),
				 errhint("Change the query, or use refresh_mode 'auto' or 'full'.")));
	if (refresh->plan->polled)
		require_leave_of_ancestors(refresh);
	refresh->inputs = inputs_open(relid, refresh->plan,
								  refresh->entry.trigger == TRIGGER_SCHEDULED ? LOCK_PAST_COMMIT : 0);
	owner_leave(caller);
	table_close(table, NoLock);
}

/* The scheduler keeps a copy of what it needs of the status. */
static void
store_status(const Refresh *refresh, TableStatus *status, bool met_relative_time)
{
	status->polled = refresh->plan->polled || refresh->plan->function_reads != NIL ||
					 refresh->plan->function_reads_clock || met_relative_time;
	status->full_reason = refresh->plan->incremental				  ? NULL
						  : refresh->definition->mode == REFRESH_FULL ? "refresh_mode is full"
																	  : refresh->plan->full_reason;
	status_write(status);
	if (status->polled != refresh->status.polled || status->failures != refresh->status.failures ||
		status->epoch != refresh->status.epoch)
		definition_announce(status->relid);
}

void
refresh_record_plan(Refresh *refresh)
{
	TableStatus status = refresh->status;

	store_status(refresh, &status, method_suspects_relative_time(refresh));
}

/* Whatever a refresh writes passes through here first: the changes, or all rows. */
static RowSet *
reviewed(const RefreshAttempt *run, RowSet *rows)
{
	expectations_check(run->table, run->refresh->definition, rows, run->method != METHOD_CHANGES);
	activity_computed(rows->count);
	return rows;
}

/* The engine runs many statements, of which only some may have read a partition that was attached meanwhile. */
static RowSet *
require_same_members(const RefreshAttempt *run, RowSet *rows)
{
	if (!inputs_are_complete(run->refresh->inputs))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE), errmsg(MEMBERS_CHANGED)));
	return rows;
}

static ResultCounts
maintain(RefreshAttempt *run, const DeltaHost *host)
{
	Refresh *refresh = run->refresh;
	DeltaPlan *plan = refresh->plan;
	ResultCounts counts;

	if (run->method == METHOD_CHANGES)
	{
		RowSet *changes = require_same_members(run, delta_changes(plan, host));

		return output_apply(run->table, &run->status, plan->key, reviewed(run, changes));
	}

	if (method_finds_unknown_rows(run))
		output_adopt(run->table, &run->status);
	state_drop_all(refresh->entry.relid);
	counts = output_replace(run->table, &run->status,
							reviewed(run, run->method == METHOD_REBUILD ? require_same_members(run, delta_rebuild(plan, host))
																		: delta_recompute(plan)));
	if (plan->incremental)
		result_ensure_index(run->table, plan->key);

	run->status.stores_valid = run->method == METHOD_REBUILD;
	if (!inputs_are_complete(refresh->inputs))
		run->status.membership = 0;
	return counts;
}

static void
note_cost(RefreshAttempt *run, int64 changes)
{
	const Refresh *refresh = run->refresh;
	int64 duration = GetCurrentTimestamp() - refresh->entry.start_time;

	if (run->method == METHOD_CHANGES)
		cost_note_incremental(&run->status.costs, duration, changes);
	else if (run->method == METHOD_REBUILD)
		cost_note_full(&run->status.costs, duration, inputs_estimate_rows(refresh->inputs));
}

static void
record_success(RefreshAttempt *run)
{
	Refresh *refresh = run->refresh;
	HistoryEntry *entry = &refresh->entry;
	bool worth_recording = run->method != METHOD_NOTHING || entry->trigger != TRIGGER_SCHEDULED ||
						   run->status.membership != refresh->status.membership ||
						   run->status.fingerprint != refresh->status.fingerprint;

	inputs_advance(refresh->inputs, run->method == METHOD_REBUILD || run->method == METHOD_RECOMPUTE);
	if (run->method == METHOD_REBUILD || run->method == METHOD_RECOMPUTE || run->status.membership != refresh->status.membership)
		identity_dump_record(entry->relid);
	entry->end_time = GetCurrentTimestamp();
	refresh->was_ordinary = run->method == METHOD_CHANGES || run->method == METHOD_RECOMPUTE;

	/* An idle pipeline writes nothing, but the end of a run of failures shows. */
	if (!worth_recording && run->status.failures == 0)
		return;
	if (refresh->was_ordinary)
		run->status.duration = Max(entry->end_time - entry->start_time, 1);
	run->status.data_timestamp = entry->data_timestamp;
	run->status.failures = 0;
	store_status(refresh, &run->status, run->met_relative_time);
	history_add(entry);
}

/* Take on the identity and the settings that the table's query runs under, until owner_leave(). */
static SavedIdentity
become_owner(const Refresh *refresh)
{
	SavedIdentity caller = plans_enter_owner(refresh->owner, refresh->definition);

	timescale_prepare_to_read();
	return caller;
}

/* The plan is older than the snapshot, and its locks do not keep Citus or TimescaleDB from taking over a source. */
static void
require_same_storage(const DeltaPlan *plan)
{
	ListCell *cell;

	foreach(cell, plan->sources)
	{
		Oid relid = ((DeltaSource *) lfirst(cell))->relid;
		const char *obstacle = extension_obstacle(relid);

		if (obstacle != NULL)
			ereport(ERROR,
					(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					 errmsg("table \"%s\" was converted during the refresh, and %s", get_rel_name(relid), obstacle),
					 errhint("Refresh the dynamic table again.")));
	}
}

static void
attempt_refresh(void *arg)
{
	RefreshAttempt *run = arg;
	Refresh *refresh = run->refresh;
	SavedIdentity caller = become_owner(refresh);
	DeltaHost host = host_for(refresh);
	ResultCounts counts = {0};
	InputsSummary survey;

	instant_push_snapshot(run->instant);
	run->table = table_open(refresh->entry.relid, RowExclusiveLock);
	run->status = refresh->status;
	run->status.fingerprint = refresh->fingerprint + function_reads_digest(refresh->plan);
	refresh->plan->refuses_relative_times = !run->met_relative_time;
	run->status.membership = refresh->inputs->membership;

	require_same_storage(refresh->plan);
	survey = inputs_summarize(refresh->inputs, run->instant);
	refresh->more_follows = survey.more_follows;
	if (run->method == METHOD_UNDECIDED)
		method_choose(run, &survey, &host);
	if (run->method != METHOD_NOTHING)
	{
		activity_begin(refresh, run->table, survey.changes);
		refresh_observer->begin(refresh->entry.relid, refresh->plan,
								run->method == METHOD_CHANGES ? EVALUATE_CHANGES : EVALUATE_ALL);
		counts = maintain(run, &host);
		refresh_observer->end();
		note_cost(run, survey.changes);
	}
	else
		expectations_check_unchanged(run->table, refresh->definition);
	refresh->entry.rows_inserted = counts.inserted;
	refresh->entry.rows_deleted = counts.deleted;

	table_close(run->table, NoLock);
	PopActiveSnapshot();
	owner_leave(caller);
	record_success(run);
}

/*
 * Rows that came with a partition during the attempt explain any error of its.
 * At a later instant they are an ordinary change, and a worker can wait for that.
 */
static ErrorData *
blame_members(const RefreshAttempt *run, ErrorData *error)
{
	bool complete;

	if (run->method != METHOD_CHANGES || error_is_interruption(error) || error_is_contention(error) || error_is_shortage(error))
		return error;
	instant_push_snapshot(run->instant);
	complete = inputs_are_complete(run->refresh->inputs);
	PopActiveSnapshot();
	if (complete)
		return error;
	error->sqlerrcode = run->refresh->entry.trigger == TRIGGER_SCHEDULED ? ERRCODE_T_R_SERIALIZATION_FAILURE
																		 : ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
	error->message = pstrdup(MEMBERS_CHANGED);
	return error;
}

static RefreshAttempt
begin_run(Refresh *refresh, const Instant *instant)
{
	refresh->entry.message[0] = '\0';
	refresh->entry.data_timestamp = instant->timestamp;
	refresh->entry.start_time = GetCurrentTimestamp();
	return (RefreshAttempt){.refresh = refresh, .instant = instant, .method = METHOD_UNDECIDED};
}

void
refresh_run_once(Refresh *refresh, const Instant *instant)
{
	RefreshAttempt run = begin_run(refresh, instant);

	attempt_refresh(&run);
	activity_end();
}

ErrorData *
refresh_run(Refresh *refresh, const Instant *instant)
{
	RefreshAttempt run = begin_run(refresh, instant);
	ErrorData *error;

	for (bool is_first = true; (error = attempt_subtransaction(attempt_refresh, &run)) != NULL; is_first = false)
		if (!method_fall_back(&run, blame_members(&run, error), is_first))
			break;
	return error;
}

RowSet *
refresh_difference(const Refresh *refresh, const Instant *instant)
{
	SavedIdentity caller = become_owner(refresh);
	Relation table = table_open(refresh->entry.relid, AccessShareLock);
	RowSet *difference;

	instant_push_snapshot(instant);
	refresh->plan->refuses_relative_times = false;
	refresh_observer->begin(refresh->entry.relid, refresh->plan, EVALUATE_TO_COMPARE);
	difference = result_difference(table, delta_recompute(refresh->plan));
	refresh_observer->end();
	if (difference->count > 0 && !inputs_are_complete(refresh->inputs))
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE), errmsg(MEMBERS_CHANGED), errhint("Verify it again.")));
	PopActiveSnapshot();
	table_close(table, NoLock);
	owner_leave(caller);
	return difference;
}
