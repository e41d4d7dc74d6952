/*
 * hooks.c
 *	  The server's hooks, through which we see statements and drops.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "capture/tracking.h"
#include "ddl/hooks.h"
#include "ddl/utility.h"
#include "refresh/table.h"
#include "runtime/shared.h"

static ProcessUtility_hook_type next_utility;
static ExecutorStart_hook_type next_executor_start;
static object_access_hook_type next_object_access;

/* Dynamic tables that the current statement has set about dropping. */
static List *dropped_tables;

/* The innermost statement is one whose rewrites keep every row. */
static bool rewrites_are_harmless;

/*
 * This waits for the statement's end, because its cascade may take our own
 * relations too.  The list can hold what a failed statement left there.
 */
static void
forget_dropped_tables(void)
{
	List *relids;
	ListCell *cell;

	if (dropped_tables == NIL || !IsTransactionState() || !ActiveSnapshotSet())
		return;
	relids = list_copy(dropped_tables);
	list_free(dropped_tables);
	dropped_tables = NIL;

	CommandCounterIncrement();
	if (!OidIsValid(storage_extension()))
		return;
	foreach(cell, relids)
		if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(lfirst_oid(cell))))
			refresh_forget(lfirst_oid(cell));
}

static void
on_utility(PlannedStmt *statement, const char *text, bool read_only_tree, ProcessUtilityContext context,
		   ParamListInfo parameters, QueryEnvironment *environment, DestReceiver *destination,
		   QueryCompletion *completion)
{
	UtilityCall call = {next_utility, statement, text, read_only_tree, context,
						parameters, environment, destination, completion};
	bool outer_rewrites = rewrites_are_harmless;

	rewrites_are_harmless = IsA(statement->utilityStmt, VacuumStmt) || IsA(statement->utilityStmt, ClusterStmt);
	PG_TRY();
	{
		utility_process(&call);
	}
	PG_CATCH();
	{
		rewrites_are_harmless = outer_rewrites;
		list_free(dropped_tables);
		dropped_tables = NIL;
		PG_RE_THROW();
	}
	PG_END_TRY();
	rewrites_are_harmless = outer_rewrites;
	forget_dropped_tables();
}

/* PostgreSQL would refuse too, but without saying what to do instead. */
static void
on_executor_start(QueryDesc *query, int flags)
{
	ListCell *cell;

	foreach(cell, query->plannedstmt->resultRelations)
	{
		const RangeTblEntry *target = rt_fetch(lfirst_int(cell), query->plannedstmt->rtable);

		if (target->relkind == RELKIND_MATVIEW)
			utility_refuse_write(target->relid);
	}
	next_executor_start(query, flags);
}

static void
before_drop(Oid relid)
{
	if (get_rel_relkind(relid) != RELKIND_MATVIEW)
		return;
	if (storage_owns_relation(relid))
	{
		/* The extension is going, by whatever statement. */
		if (strcmp(get_rel_name(relid), STORAGE_SOURCES) != 0)
			return;
		tracking_stop_all(relid);
		definition_erase_all();
		shared_wake_after_transaction(ROLE_SCHEDULER);
	}
	else if (is_dynamic_table(relid))
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		dropped_tables = lappend_oid(dropped_tables, relid);
		MemoryContextSwitchTo(caller);
	}
}

/* A new file would otherwise be taken to mean new rows, and cost a rebuild. */
static void
after_harmless_rewrite(Oid relid)
{
	char kind = get_rel_relkind(relid);
	Oid old_filenode;
	Oid new_filenode;

	if ((kind != RELKIND_RELATION && kind != RELKIND_MATVIEW) || relid < FirstNormalObjectId ||
		!OidIsValid(storage_extension()) || storage_owns_relation(relid))
		return;

	/* The command counter has not moved since the swap. */
	old_filenode = storage_filenode_under(relid, NULL);
	new_filenode = storage_filenode_under(relid, SnapshotSelf);
	if (kind == RELKIND_RELATION)
		offset_follow_rewrite(relid, old_filenode, new_filenode);
	else
	{
		TableStatus status = status_read(relid, NULL);

		if (status.filenode != old_filenode)
			return;
		status.filenode = new_filenode;
		status_write(&status);
	}
}

static void
on_object_access(ObjectAccessType access, Oid classid, Oid objectid, int subid, void *arg)
{
	if (next_object_access != NULL)
		next_object_access(access, classid, objectid, subid, arg);
	if (classid != RelationRelationId || subid != 0)
		return;
	if (access == OAT_DROP)
		before_drop(objectid);
	else if (access == OAT_POST_ALTER && rewrites_are_harmless)
		after_harmless_rewrite(objectid);
}

void
hooks_install(void)
{
	next_utility = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = on_utility;
	next_executor_start = ExecutorStart_hook != NULL ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = on_executor_start;
	next_object_access = object_access_hook;
	object_access_hook = on_object_access;
}
