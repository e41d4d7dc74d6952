/*
 * task_roots.c
 *	  Decide when each graph of tasks needs looking at.
 *
 * That is when its schedule ticks, when a stream in its condition has changes,
 * when a session has asked for something, and when one of its tasks has ended.
 * A worker evaluates the condition itself, since the scheduler runs no user's code.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "miscadmin.h"
#include "rewrite/rewriteSupport.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "catalog/access.h"
#include "catalog/scheduler_signal.h"
#include "catalog/graph.h"
#include "util/owner.h"
#include "util/shared.h"
#include "scheduler/transaction.h"
#include "scheduler/task_queue.h"
#include "scheduler/task_roots.h"
#include "scheduler/turns.h"
#include "stream/backlog.h"
#include "stream/stream.h"
#include "task/body.h"
#include "task/task_graph.h"
#include "task/timetable.h"

#define TIME_SLICE_MS 10
#define RETRY_MS 100
#define POLL_MS 100

/* A trigger that leads nowhere must not spin. */
#define TRIGGER_BACK_OFF_MS 1000

/* Reading the catalog and polling streams each take at most a share of the time. */
#define PAUSE_FACTOR 5

typedef struct Root
{
	Oid oid;

	/* From the catalog; all NULL if it is no longer a root. */
	Task *task;
	Timetable *timetable; /* if it is resumed and has a schedule */
	List *streams;		  /* their names, if it is resumed and triggered */

	TimestampTz next_tick;
	TimestampTz next_trigger; /* the earliest */
	TimestampTz triggered_at; /* or 0 */
	TimestampTz visit_at;
	bool is_open;
	bool is_full;
	bool was_postponed;

	/* From replacements_under(), as last polled and when a run last started. */
	uint64 replacements;
	uint64 handled_replacements;
} Root;

static struct
{
	HTAB *roots;
	MemoryContext definitions;
	bool has_recovered;
	uint64 seen_definitions;
	uint64 seen_requests;
	TimestampTz next_reload;
	TimestampTz next_poll;
	bool any_triggered;
} state;

static Root *
enter_root(Oid oid)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Root)};
	Root *root;
	bool found;

	if (state.roots == NULL)
		state.roots = hash_create("task roots", 64, &control, HASH_ELEM | HASH_BLOBS);
	root = hash_search(state.roots, &oid, HASH_ENTER, &found);
	if (!found)
		*root = (Root){.oid = oid, .next_tick = DT_NOEND, .visit_at = DT_NOEND};
	return root;
}

/* As a list, because a scan of the table cannot span transactions. */
static List *
all_roots(void)
{
	List *roots = NIL;
	HASH_SEQ_STATUS scan;

	if (state.roots == NULL)
		return NIL;
	hash_seq_init(&scan, state.roots);
	for (Root *root; (root = hash_seq_search(&scan)) != NULL;)
		roots = lappend(roots, root);
	return roots;
}

static void
need_visit(Oid oid)
{
	enter_root(oid)->visit_at = 0;
}

static bool
definitions_are_current(void)
{
	return state.seen_definitions == scheduler_signal_count(SCHEDULER_SIGNAL_TASKS);
}

static bool
is_among_current(Task *root)
{
	return definitions_are_current();
}

/* Slower, but edits of other tasks that never pause cannot keep it false. */
static bool
is_unchanged(Task *root)
{
	Task *stored;
	ListCell *left;
	ListCell *right;

	if (definitions_are_current())
		return true;
	stored = root != NULL ? task_graph_reload(root) : NULL;
	if (stored == NULL || task_graph_version(stored) != task_graph_version(root))
		return false;
	forboth(left, task_graph_members(stored), right, task_graph_members(root))
		if (((Task *) lfirst(left))->resumed_at != ((Task *) lfirst(right))->resumed_at)
			return false;
	return true;
}

static void
read_timing(void *arg)
{
	Root *root = arg;
	const char *schedule = root->task->options[TASK_SCHEDULE];

	if (schedule != NULL)
	{
		Timetable timetable = timetable_parse(schedule);

		root->timetable = memcpy(palloc(sizeof(Timetable)), &timetable, sizeof(Timetable));
	}
	else if (root->task->options[TASK_CONDITION] != NULL)
		root->streams = condition_streams(root->task->options[TASK_CONDITION]);
}

/* The least interval between triggered runs holds from one scheduler to the next. */
static TimestampTz
earliest_trigger(const Task *task)
{
	PrivateScan *scan = graph_run_scan(task->oid);
	const GraphRun *last = graph_run_next(scan);

	private_table_end(scan);
	return last != NULL ? last->scheduled_time + task_number(task, TASK_TRIGGER_INTERVAL) : 0;
}

static Root *
read_root(Task *task)
{
	Root *root = palloc0(sizeof(Root));
	const ErrorData *error;

	root->task = task;
	error = task->resumed_at != 0 ? attempt_subtransaction(read_timing, root) : NULL;
	if (error != NULL)
		ereport(WARNING, (errcode(error->sqlerrcode), errmsg("task \"%s\" cannot be scheduled: %s", task->name, error->message)));
	if (root->streams != NIL && state.definitions == NULL)
		root->next_trigger = earliest_trigger(task);
	return root;
}

/* If the schedule is new to this scheduler, its ticks up to "since" are skipped. */
static void
adopt(const Root *read, const Task *before, TimestampTz since)
{
	Root *root = enter_root(read->task->oid);
	const Task *task = read->task;

	if (read->timetable == NULL)
		root->next_tick = DT_NOEND;
	else if (before == NULL || before->resumed_at != task->resumed_at || before->options[TASK_SCHEDULE] == NULL ||
			 strcmp(before->options[TASK_SCHEDULE], task->options[TASK_SCHEDULE]) != 0)
		root->next_tick = timetable_next(read->timetable, task->resumed_at, since);
	if (before != NULL && root->is_full && task_number(before, TASK_OVERLAP) != task_number(task, TASK_OVERLAP))
		need_visit(task->oid);
	root->task = read->task;
	root->timetable = read->timetable;
	root->streams = read->streams;
	root->triggered_at = 0;
	root->next_trigger = Max(root->next_trigger, read->next_trigger);
	state.any_triggered |= root->streams != NIL;
}

static void
replace_definitions(List *read, MemoryContext context, TimestampTz now)
{
	TimestampTz handed_over = state.definitions == NULL ? turn_notes()->ticks_done_until : 0;
	ListCell *cell;

	state.any_triggered = false;
	foreach(cell, read)
		adopt(lfirst(cell), enter_root(((Root *) lfirst(cell))->task->oid)->task, handed_over != 0 ? handed_over : now);
	foreach(cell, all_roots())
	{
		Root *root = lfirst(cell);

		/* A last visit sees to what is left of it. */
		if (root->task != NULL && GetMemoryChunkContext(root->task) != context)
			*root = (Root){.oid = root->oid, .next_tick = DT_NOEND};
	}
	if (state.definitions != NULL)
		MemoryContextDelete(state.definitions);
	MemoryContextSetParent(context, TopMemoryContext);
	state.definitions = context;
}

static void
reload(void *arg)
{
	TimestampTz now = GetCurrentTimestamp();
	uint64 rings = scheduler_signal_count(SCHEDULER_SIGNAL_TASKS);
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "task definitions", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	List *read = NIL;
	ListCell *cell;

	/* Nothing starts while the definitions are out of date, so other functions must not count. */
	scheduler_signal_watch_functions(task_functions());
	foreach(cell, task_graph_load(InvalidOid))
		if (task_is_root(lfirst(cell)))
			read = lappend(read, read_root(lfirst(cell)));
	MemoryContextSwitchTo(caller);
	replace_definitions(read, context, now);
	state.seen_definitions = rings;
}

static void
find_stored_work(void *arg)
{
	uint64 rings = scheduler_signal_count(SCHEDULER_SIGNAL_TASK_REQUESTS);
	ListCell *cell;

	foreach(cell, private_table_keys(PRIVATE_TASK_REQUESTS))
		need_visit(lfirst_oid(cell));
	foreach(cell, state.has_recovered ? NIL : private_table_keys(PRIVATE_GRAPH_RUNS))
		need_visit(lfirst_oid(cell));
	state.seen_requests = rings;
	state.has_recovered = true;
}

/*
 * Stands for the views under a stream that were replaced after its creation.
 * Whether that has made it stale takes planning, which is for the worker.
 */
static uint64
replacements_under(const Progress *progress)
{
	uint64 sum = 0;
	ListCell *cell;

	foreach(cell, graph_views_under(progress->relid))
	{
		HeapTuple rule = SearchSysCache2(RULERELNAME, ObjectIdGetDatum(lfirst_oid(cell)), CStringGetDatum(ViewSelectRuleName));

		if (!HeapTupleIsValid(rule))
			continue;
		if (TransactionIdFollows(HeapTupleHeaderGetXmin(rule->t_data), (TransactionId) progress->creator))
			sum += HeapTupleHeaderGetXmin(rule->t_data);
		ReleaseSysCache(rule);
	}
	return sum;
}

/* Unlike stream_has_data(), this does not wait for capture.  The next poll will do. */
static void
poll_root(void *arg)
{
	Root *root = arg;
	SavedIdentity saved = owner_enter(root->task->owner, root->task->settings);
	ListCell *cell;

	root->replacements = 0;
	foreach(cell, root->streams)
	{
		Oid stream = stream_lookup(lfirst(cell), false);
		const Progress *progress = progress_read(stream);
		Backlog backlog = backlog_measure(stream, progress, 1);

		/* Without the privilege it starts whatever the stream holds, and so learns nothing but its error. */
		if (!access_may_monitor(stream) || progress == NULL || progress->initial || backlog.changes > 0 ||
			backlog.stale_reason != NULL)
			root->triggered_at = GetCurrentTimestamp();
		else
			root->replacements += replacements_under(progress);
	}
	if (root->replacements != 0 && root->replacements != root->handled_replacements)
		root->triggered_at = GetCurrentTimestamp();
	owner_leave(saved);
}

static void
poll_streams(void *arg)
{
	TimestampTz now = GetCurrentTimestamp();
	ListCell *cell;

	foreach(cell, all_roots())
	{
		Root *root = lfirst(cell);

		/* After an error, let the task run and meet it where its owner will see. */
		if (root->streams != NIL && !root->is_full && now >= root->next_trigger && attempt_subtransaction(poll_root, root) != NULL)
			root->triggered_at = now;
	}
}

/* Returns when it may be done again. */
static TimestampTz
run_paced(AttemptBody chore, int least_pause_ms)
{
	TimestampTz start = GetCurrentTimestamp();
	bool succeeded = scheduler_try_transaction(chore, NULL);
	TimestampTz end = GetCurrentTimestamp();

	return TimestampTzPlusMilliseconds(end + PAUSE_FACTOR * (end - start), succeeded ? least_pause_ms : RETRY_MS);
}

static void
run_visit(void *arg)
{
	progress_visit(arg);
}

static void
note_outcome(Root *root, const GraphVisit *visit, TimestampTz now)
{
	root->is_open = visit->is_open;
	root->is_full = visit->is_full;
	root->visit_at = visit->postponed ? Max(state.next_reload, now) : DT_NOEND;
	root->was_postponed = visit->postponed;
	if (visit->started && root->replacements != 0)
		root->handled_replacements = root->replacements;
	if (visit->started && root->task != NULL)
		root->next_trigger = now + task_number(root->task, TASK_TRIGGER_INTERVAL);
	if (visit->came_to_naught)
		root->next_trigger = Max(root->next_trigger, TimestampTzPlusMilliseconds(now, TRIGGER_BACK_OFF_MS));
	if (visit->postponed)
		return;
	root->triggered_at = 0;
	if (root->task != NULL && root->next_tick <= now)
		root->next_tick = timetable_next(root->timetable, root->task->resumed_at, now);
}

static void
visit_root(Root *root, TimestampTz now)
{
	bool ticks = root->next_tick <= now;
	GraphVisit visit = {root->oid, root->task, ticks ? root->next_tick : root->triggered_at,
						ticks ? FROM_SCHEDULE : FROM_TRIGGER, root->was_postponed ? is_unchanged : is_among_current,
						task_queue_has, task_queue_cancel};
	ListCell *cell;

	if (!scheduler_try_transaction(run_visit, &visit))
	{
		root->visit_at = TimestampTzPlusMilliseconds(now, RETRY_MS);
		return;
	}
	foreach(cell, visit.ready)
		task_queue_add(lfirst(cell));
	note_outcome(root, &visit, now);
	if (root->task == NULL && !root->is_open && !visit.postponed)
		hash_search(state.roots, &root->oid, HASH_REMOVE, NULL);
}

static TimestampTz
visit_time(const Root *root)
{
	/* A visit that is put off puts off the tick as well. */
	if (root->visit_at != DT_NOEND)
		return root->visit_at;
	return root->triggered_at != 0 ? root->triggered_at : root->next_tick;
}

static int
compare_visit_times(const ListCell *a, const ListCell *b)
{
	return timestamptz_cmp_internal(visit_time(lfirst(a)), visit_time(lfirst(b)));
}

static TimestampTz
visit_due_roots(void)
{
	TimestampTz start = GetCurrentTimestamp();
	TimestampTz next = DT_NOEND;
	List *due = NIL;
	ListCell *cell;

	foreach(cell, all_roots())
		if (visit_time(lfirst(cell)) <= start)
			due = lappend(due, lfirst(cell));
		else
			next = Min(next, visit_time(lfirst(cell)));
	list_sort(due, compare_visit_times);
	foreach(cell, due)
	{
		TimestampTz now = GetCurrentTimestamp();

		if (TimestampDifferenceExceeds(start, now, TIME_SLICE_MS))
			break;
		visit_root(lfirst(cell), now);
	}
	return due != NIL ? start : next;
}

TimestampTz
task_roots_work(void)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz next;

	/* An earlier scheduler's workers could still finish what would be taken for lost. */
	if (!state.has_recovered && shared_process_is_running(ROLE_TASK_WORKER, MyDatabaseId))
		return TimestampTzPlusMilliseconds(now, RETRY_MS);

	task_queue_tend(need_visit);
	if (state.seen_requests != scheduler_signal_count(SCHEDULER_SIGNAL_TASK_REQUESTS))
		(void) scheduler_try_transaction(find_stored_work, NULL);
	if (!definitions_are_current() && now >= state.next_reload)
		state.next_reload = run_paced(reload, TIME_SLICE_MS);
	if (state.any_triggered && now >= state.next_poll)
		state.next_poll = run_paced(poll_streams, POLL_MS);

	next = visit_due_roots();
	if (!definitions_are_current())
		next = Min(next, state.next_reload);
	if (state.seen_requests != scheduler_signal_count(SCHEDULER_SIGNAL_TASK_REQUESTS) || !task_queue_is_settled())
		next = Min(next, TimestampTzPlusMilliseconds(now, RETRY_MS));
	return state.any_triggered ? Min(next, state.next_poll) : next;
}

bool
task_roots_hand_over(void)
{
	TimestampTz now = GetCurrentTimestamp();
	ListCell *cell;

	if (!definitions_are_current() || !task_queue_is_settled())
		return false;
	foreach(cell, all_roots())
		if (((Root *) lfirst(cell))->next_tick <= now)
			return false;
	turn_notes()->ticks_done_until = now;
	return true;
}

bool
task_roots_exist(void)
{
	return state.roots != NULL && hash_get_num_entries(state.roots) > 0;
}

void
task_roots_clear(void)
{
	task_queue_clear();
	hash_destroy(state.roots);
	if (state.definitions != NULL)
		MemoryContextDelete(state.definitions);
	memset(&state, 0, sizeof(state));
}
