/*
 * schedule.c
 *	  What the scheduler knows of each dynamic table.
 *
 * Capture's stamps tell it of changed rows, and PostgreSQL's cache
 * invalidations of all that is not decoded.  Both err only towards "dirty",
 * which costs a refresh that finds nothing and writes nothing.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "catalog/private_table.h"
#include "changelog/offset.h"
#include "refresh/status.h"
#include "util/freshness.h"
#include "util/shared.h"
#include "scheduler/maintenance/restored_tables.h"
#include "scheduler/policy.h"
#include "scheduler/schedule.h"

#define MAX_TOUCHED 4096

static Oid announcer; /* definition_announce() invalidates this relation */
static bool outdated = true;

static Oid touched[MAX_TOUCHED];
static int ntouched;
static bool all_touched;

static void
on_relation_change(Datum arg, Oid relid)
{
	if (!OidIsValid(relid) || relid == announcer)
		outdated = true;
	if (!OidIsValid(relid) || ntouched == MAX_TOUCHED)
		all_touched = true;
	else
		touched[ntouched++] = relid;
}

static void
on_catalog_change(Datum arg, int cache, uint32 hash)
{
	all_touched = true;
}

static void
watch_catalogs(void)
{
	static const int caches[] = {PROCOID, OPEROID, ENUMOID, AUTHOID, AUTHMEMROLEMEM, TSDICTOID, TSCONFIGMAP};
	static bool watching;

	if (watching)
		return;
	CacheRegisterRelcacheCallback(on_relation_change, (Datum) 0);
	for (size_t i = 0; i < lengthof(caches); i++)
		CacheRegisterSyscacheCallback(caches[i], on_catalog_change, (Datum) 0);
	watching = true;
}

bool
schedule_is_outdated(void)
{
	return outdated;
}

ScheduledTable *
schedule_find(const Schedule *schedule, Oid relid)
{
	const GraphNode *node = schedule->graph != NULL ? graph_find(schedule->graph, relid) : NULL;

	return node != NULL ? &schedule->tables[node->position] : NULL;
}

const char *
schedule_warehouse(const ScheduledTable *table)
{
	const Definition *definition = table->node->definition;

	return !table->loaded && definition->initialization_warehouse != NULL ? definition->initialization_warehouse
																		  : definition->warehouse;
}

bool
schedule_is_taken(const ScheduledTable *table)
{
	return OidIsValid(table->running_for) && !table->released;
}

static void
load_inputs(ScheduledTable *table)
{
	ListCell *cell;

	table->sources = NIL;
	foreach(cell, offset_read_all(table->relid))
		table->sources = lappend_oid(table->sources, ((LogOffset *) lfirst(cell))->source);

	table->watched = lappend_oid(list_concat_copy(table->sources, table->node->views), table->relid);
	table->partitioned = false;
	foreach(cell, table->node->bases)
	{
		table->watched = list_concat(table->watched, find_all_inheritors(lfirst_oid(cell), NoLock, NULL));
		table->partitioned |= get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE;
	}
}

static void
load_table(Schedule *schedule, GraphNode *node, const ScheduledTable *previous)
{
	ScheduledTable *table = &schedule->tables[node->position];
	TableStatus status = status_read(node->relid, NULL);
	int64 longest_input = 0;
	Freshness earlier; /* as the scheduler of the last turn left it */
	ListCell *cell;

	*table = previous != NULL ? *previous : (ScheduledTable){.relid = node->relid, .dirty = true};
	table->node = node;
	table->polled = status.polled;
	table->loaded = status.epoch != 0;
	if (previous == NULL && !table->loaded)
		restored_table_note(table);
	table->is_failing = status.failures > 0;
	table->fresh_at = Max(table->fresh_at, status.data_timestamp);
	if (previous == NULL && table->loaded && freshness_read(node->relid, &earlier))
		table->fresh_at = Max(table->fresh_at, earlier.data_timestamp);
	table->retry_at = policy_retry(status.failed_at, node->effective_lag == NO_LAG ? 0 : node->effective_lag,
								   status.failures);
	load_inputs(table);

	/* What was not watched until now may have changed unseen. */
	table->dirty |= previous != NULL && !equal(previous->watched, table->watched);

	foreach(cell, node->upstream)
	{
		const ScheduledTable *input = &schedule->tables[((GraphNode *) lfirst(cell))->position];

		longest_input = Max(longest_input, input->duration);
		if (input->node != node->manual_root)
			table->retry_at = Max(table->retry_at, input->retry_at);
	}
	if (previous == NULL)
		table->duration = status.duration + longest_input;

	/* Its consumers' lags are theirs to be measured by. */
	freshness_watch(node->relid,
					node->suspended_by != NULL || node->effective_lag == NO_LAG ? 0
					: node->definition->lag.kind == LAG_INTERVAL				? node->definition->lag.microseconds
																				: node->effective_lag,
					status.data_timestamp);
}

static void
replace_schedule(Schedule *schedule, const Schedule *next)
{
	for (int i = 0; i < schedule->count; i++)
		if (schedule_find(next, schedule->tables[i].relid) == NULL)
			freshness_forget(schedule->tables[i].relid);
	if (schedule->context != NULL)
		MemoryContextDelete(schedule->context);
	*schedule = *next;
}

static void
load_schedule(Schedule *schedule)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "schedule", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Schedule next = {.context = context, .graph = graph_load_all()};
	ListCell *cell;

	next.count = list_length(next.graph->nodes);
	next.tables = palloc(next.count * sizeof(ScheduledTable));
	foreach(cell, next.graph->nodes)
		load_table(&next, lfirst(cell), schedule_find(schedule, ((GraphNode *) lfirst(cell))->relid));

	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(context, TopMemoryContext);
	replace_schedule(schedule, &next);
}

void
schedule_load(Schedule *schedule)
{
	watch_catalogs();
	announcer = private_table_relid(PRIVATE_STATUS);

	/* Cleared first, so that a change during the reading is not missed. */
	outdated = false;
	PG_TRY();
	{
		AcceptInvalidationMessages();
		load_schedule(schedule);
	}
	PG_CATCH();
	{
		outdated = true;
		PG_RE_THROW();
	}
	PG_END_TRY();
}

void
schedule_clear(Schedule *schedule)
{
	Schedule empty = {0};

	replace_schedule(schedule, &empty);
	outdated = true;
}

static bool
has_new_rows(const ScheduledTable *table)
{
	ListCell *cell;

	foreach(cell, table->sources)
		if (shared_change_stamp(lfirst_oid(cell)) > table->seen_stamp)
			return true;
	return false;
}

static bool
has_seen_ddl(const ScheduledTable *table)
{
	ListCell *cell;

	foreach(cell, ntouched > 0 ? table->watched : NIL)
		if (bsearch(&lfirst_oid(cell), touched, ntouched, sizeof(Oid), oid_cmp) != NULL)
			return true;
	return false;
}

/*
 * A table stays dirty after an ancestor's own refresh has made that clean, so
 * this must run between a change and any dispatch that takes it in.
 */
void
schedule_notice_changes(Schedule *schedule, bool assume_all)
{
	AcceptInvalidationMessages();
	schedule->latest_stamp = shared_latest_stamp();
	qsort(touched, ntouched, sizeof(Oid), oid_cmp);

	for (int i = 0; i < schedule->count; i++)
	{
		ScheduledTable *table = &schedule->tables[i];
		bool altered = all_touched || has_seen_ddl(table);
		ListCell *cell;

		outdated |= altered && table->partitioned;
		table->dirty = table->dirty || assume_all || altered || table->polled || has_new_rows(table);
		foreach(cell, table->node->upstream)
			table->dirty |= schedule->tables[((GraphNode *) lfirst(cell))->position].dirty;
	}
	ntouched = 0;
	all_touched = false;
}
