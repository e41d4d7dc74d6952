/*
 * plans.c
 *	  Get a dynamic table's plan from the engine, and keep it for next time.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "source/obstacle.h"
#include "catalog/access.h"
#include "catalog/warehouses.h"
#include "compat.h"
#include "refresh/plans.h"
#include "query/query_settings.h"
#include "refresh/status.h"
#include "util/owner.h"

#define MAX_KEPT_PLANS 256

/* What the engine was told of a relation. */
typedef struct Answer
{
	Oid relid;
	bool inherit;
	bool tracked;
} Answer;

typedef struct KeptPlan
{
	dlist_node link; /* most recently used first */
	MemoryContext context;
	Oid relid;
	uint64 circumstances;
	bool stale;

	List *queries;	 /* every level of the rewritten query */
	List *relations; /* OIDs of all that they name, views too */
	List *filtered;	 /* OIDs of those under a row security policy */
	List *answers;
	SessionReads *reads;
	uint64 defaults; /* what query_settings_apply() returned as it was planned */
	DeltaPlan *plan;
} KeptPlan;

static dlist_head kept_plans = DLIST_STATIC_INIT(kept_plans);

static void
on_relation_change(Datum arg, Oid relid)
{
	dlist_iter iterator;

	dlist_foreach(iterator, &kept_plans)
	{
		KeptPlan *kept = dlist_container(KeptPlan, link, iterator.cur);

		if (!OidIsValid(relid) || relid == kept->relid || list_member_oid(kept->relations, relid) ||
			(kept->reads != NULL && list_member_oid(kept->reads->relations, relid)))
			kept->stale = true;
	}
}

/* Roles decide which policies the rewriter applies. */
static void
on_role_change(Datum arg, int cache, uint32 hash)
{
	on_relation_change(arg, InvalidOid);
}

static void
watch_catalogs(void)
{
	static bool watching;

	if (watching)
		return;
	CacheRegisterRelcacheCallback(on_relation_change, (Datum) 0);
	CacheRegisterSyscacheCallback(AUTHOID, on_role_change, (Datum) 0);
	CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, on_role_change, (Datum) 0);
	watching = true;
}

static void
discard(KeptPlan *kept)
{
	dlist_delete(&kept->link);
	if (kept->plan != NULL)
		delta_plan_free(kept->plan);
	MemoryContextDelete(kept->context);
}

void
plans_sweep(void)
{
	dlist_mutable_iter iterator;
	int count = 0;

	dlist_foreach_modify(iterator, &kept_plans)
	{
		KeptPlan *kept = dlist_container(KeptPlan, link, iterator.cur);

		if (kept->stale || kept->plan == NULL || ++count > MAX_KEPT_PLANS)
			discard(kept);
	}
}

const char *
plans_capture_obstacle(Oid relid, bool inherit)
{
	List *members = inherit ? find_all_inheritors(relid, AccessShareLock, NULL) : list_make1_oid(relid);
	ListCell *cell;

	foreach(cell, members)
	{
		Relation member = table_open(lfirst_oid(cell), AccessShareLock);
		const char *obstacle = tracking_obstacle(member);

		table_close(member, NoLock);
		if (obstacle != NULL && lfirst_oid(cell) != relid)
			return psprintf("has a part \"%s\" that %s", get_rel_name(lfirst_oid(cell)), obstacle);
		if (obstacle != NULL)
			return obstacle;
	}
	return NULL;
}

/* The log shows every row and column, so it is only for those who may see them. */
static const char *
why_untracked(const KeptPlan *kept, Oid relid, bool inherit)
{
	if (list_member_oid(kept->filtered, relid) || check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED)
		return "is under a row security policy";
	if (!access_reads_all(relid, GetUserId()))
		return "cannot be read whole by the dynamic table's owner";
	return is_dynamic_table(relid) ? NULL : plans_capture_obstacle(relid, inherit);
}

static const char *
answer_engine(void *arg, Oid relid, bool inherit)
{
	KeptPlan *kept = arg;
	const char *reason = why_untracked(kept, relid, inherit);
	MemoryContext caller = MemoryContextSwitchTo(kept->context);
	Answer *answer = palloc(sizeof(Answer));

	*answer = (Answer){relid, inherit, reason == NULL};
	kept->answers = lappend(kept->answers, answer);
	MemoryContextSwitchTo(caller);
	return reason;
}

static bool
survey_query(Node *node, KeptPlan *kept)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *entry = (RangeTblEntry *) node;

		if (OidIsValid(entry->relid))
			kept->relations = list_append_unique_oid(kept->relations, entry->relid);
		if (entry->securityQuals != NIL)
			kept->filtered = list_append_unique_oid(kept->filtered, entry->relid);
		return false;
	}
	if (IsA(node, Query))
	{
		kept->queries = lappend(kept->queries, node);
		return query_tree_walker((Query *) node, survey_query, kept, QTW_EXAMINE_RTES_BEFORE);
	}
	return expression_tree_walker(node, survey_query, kept);
}

Query *
plans_rewritten_query(Relation table)
{
	Query *query;

	if (table->rd_rules == NULL || table->rd_rules->numLocks != 1)
		elog(ERROR, "materialized view \"%s\" does not have exactly one rule", RelationGetRelationName(table));
	query = copyObject(linitial_node(Query, table->rd_rules->rules[0]->actions));
	AcquireRewriteLocks(query, true, false);
	return linitial_node(Query, QueryRewrite(query));
}

List *
plans_sources_under_policy(Oid relid)
{
	Relation table = table_open(relid, AccessShareLock);
	SavedIdentity caller = owner_enter(table->rd_rel->relowner, NIL);
	KeptPlan survey = {0};
	List *names = NIL;
	ListCell *cell;

	survey_query((Node *) plans_rewritten_query(table), &survey);
	owner_leave(caller);
	table_close(table, NoLock);
	foreach(cell, survey.filtered)
		names = lappend(names, makeString(access_qualified_name(lfirst_oid(cell))));
	return names;
}

/* A query that asks for work_mem or the like gets its own warehouse's, wherever it runs. */
static uint64
apply_settings(const KeptPlan *kept, const Definition *definition)
{
	const char *first = definition->initialization_warehouse;
	List *of_warehouse = NIL;

	if (kept->reads->names != NIL || kept->reads->computes_names)
		of_warehouse = warehouse_settings(first != NULL && status_read(kept->relid, NULL).epoch == 0 ? first : definition->warehouse);
	return query_settings_apply(kept->relid, kept->reads, definition->settings, of_warehouse);
}

static void
check_privileges(const KeptPlan *kept)
{
	ListCell *cell;

	foreach(cell, kept->queries)
		check_query_permissions(lfirst_node(Query, cell));
}

static KeptPlan *
make_plan(Relation table, const Definition *definition, uint64 circumstances)
{
	Query *query = plans_rewritten_query(table);
	MemoryContext context = AllocSetContextCreate(CacheMemoryContext, "dynamic table plan", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	KeptPlan *kept = palloc0(sizeof(KeptPlan));
	const SessionReads *reads;
	DeltaPlan *plan;

	/* Listed from the start, it sees invalidations, and is swept after an error. */
	kept->context = context;
	kept->relid = RelationGetRelid(table);
	kept->circumstances = circumstances;
	dlist_push_head(&kept_plans, &kept->link);
	survey_query(copyObject((Node *) query), kept);
	MemoryContextSwitchTo(caller);

	check_privileges(kept);
	reads = session_reads_of_tree((Node *) query);
	MemoryContextSwitchTo(context);
	kept->reads = session_reads_copy(reads);
	MemoryContextSwitchTo(caller);
	kept->defaults = apply_settings(kept, definition);

	plan = delta_plan_create(query, definition->mode != REFRESH_FULL, answer_engine, kept);
	delta_plan_keep(plan);
	kept->plan = plan;
	return kept;
}

static bool
is_usable(const KeptPlan *kept, uint64 circumstances)
{
	ListCell *cell;

	if (kept->stale || kept->plan == NULL || kept->circumstances != circumstances)
		return false;
	foreach(cell, kept->relations)
		LockRelationOid(lfirst_oid(cell), AccessShareLock);
	if (kept->stale)
		return false;
	foreach(cell, kept->answers)
	{
		const Answer *answer = lfirst(cell);

		if (answer->tracked != (why_untracked(kept, answer->relid, answer->inherit) == NULL))
			return false;
	}
	return !kept->stale && delta_plan_is_current(kept->plan);
}

static KeptPlan *
find_plan(Oid relid)
{
	dlist_iter iterator;

	dlist_foreach(iterator, &kept_plans)
	{
		KeptPlan *kept = dlist_container(KeptPlan, link, iterator.cur);

		if (kept->relid == relid)
			return kept;
	}
	return NULL;
}

/* Everything outside the query that decides its result or its stores. */
static uint64
hash_circumstances(const Definition *definition)
{
	uint64 hash = hash_bytes_uint32_extended(GetUserId(), definition->mode == REFRESH_FULL);
	ListCell *cell;

	foreach(cell, definition->settings)
	{
		const char *value = defGetString(lfirst(cell));

		hash = hash_bytes_extended((const unsigned char *) value, (int) strlen(value) + 1, hash);
	}
	return hash;
}

DeltaPlan *
plans_get(Relation table, const Definition *definition, uint64 *fingerprint)
{
	uint64 circumstances = hash_circumstances(definition);
	KeptPlan *kept = find_plan(RelationGetRelid(table));

	watch_catalogs();
	if (kept != NULL && is_usable(kept, circumstances) && apply_settings(kept, definition) == kept->defaults)
	{
		dlist_move_head(&kept_plans, &kept->link);
		check_privileges(kept);
	}
	else
	{
		if (kept != NULL)
			discard(kept);
		kept = make_plan(table, definition, circumstances);
	}
	*fingerprint = kept->plan->fingerprint + hash_combine64(kept->plan->incremental, circumstances) + kept->defaults;
	return kept->plan;
}

SavedIdentity
plans_enter_owner(Oid owner, const Definition *definition)
{
	SavedIdentity caller = owner_enter(owner, definition->settings);
	const KeptPlan *kept = find_plan(definition->relid);

	if (kept == NULL || kept->plan == NULL)
		elog(ERROR, "dynamic table %u has no plan", definition->relid);
	(void) apply_settings(kept, definition);
	return caller;
}
