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
#include "catalog/pg_foreign_server.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "tcop/tcopprot.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "source/identity_dump.h"
#include "capture/tracking.h"
#include "catalog/access.h"
#include "catalog/restore.h"
#include "catalog/version.h"
#include "commands/hooks.h"
#include "commands/source_ddl.h"
#include "commands/utility.h"
#include "monitor/readers.h"
#include "refresh/state.h"
#include "refresh/table.h"
#include "util/settings.h"
#include "util/shared.h"

static ProcessUtility_hook_type next_utility;
static ExecutorStart_hook_type next_executor_start;
static object_access_hook_type next_object_access;
static emit_log_hook_type next_emit_log;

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
	if (!OidIsValid(installed_extension()))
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

	rewrites_are_harmless = source_ddl_keeps_values(statement->utilityStmt);
	PG_TRY();
	{
		const Node *followed = source_ddl_before_statement(statement->utilityStmt);

		utility_process(&call);
		source_ddl_after_statement(followed);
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
	if (context == PROCESS_UTILITY_TOPLEVEL)
		restore_note_session();
}

static Oid
toast_parent(Oid toast)
{
	const char *name = get_rel_name(toast);

	return strncmp(name, "pg_toast_", strlen("pg_toast_")) == 0 ? atooid(name + strlen("pg_toast_")) : InvalidOid;
}

/*
 * The log and the stores hold sources' rows without their row security, and
 * pg_read_all_data needs no grant.  PostgreSQL refuses what is unpopulated.
 */
static void
guard_derived_state(const RangeTblEntry *entry)
{
	Oid relid = entry->relkind == RELKIND_TOASTVALUE ? toast_parent(entry->relid) : entry->relid;
	Oid table = state_owner_of(relid);

	if (OidIsValid(table) ? access_is_owner(table, GetUserId()) : relid == entry->relid || !is_private_table(relid))
		return;
	if (!superuser())
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied for relation %s", get_rel_name(entry->relid)),
				 errdetail("It holds the internal state of dynamic_tables.")));
}

/* PostgreSQL would refuse a write too, but without saying what to do instead. */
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
	foreach(cell, query->plannedstmt->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION && (entry->relkind == RELKIND_MATVIEW || entry->relkind == RELKIND_TOASTVALUE))
			guard_derived_state(entry);
		if (entry->rtekind == RTE_RELATION && entry->relkind == RELKIND_MATVIEW && !InSecurityRestrictedOperation())
			readers_note(entry->relid);
	}
	next_executor_start(query, flags);
}

static void
before_drop(Oid relid)
{
	if (get_rel_relkind(relid) != RELKIND_MATVIEW)
		return;
	if (is_private_table(relid))
	{
		/* The extension is going, by whatever statement. */
		if (strcmp(get_rel_name(relid), PRIVATE_SOURCES) != 0)
			return;
		tracking_stop_all(relid);
		definition_erase_all();
		identity_dump_erase_all();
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
		!OidIsValid(installed_extension()) || is_private_table(relid))
		return;

	/* The command counter has not moved since the swap. */
	old_filenode = relation_filenode_under(relid, NULL);
	new_filenode = relation_filenode_under(relid, SnapshotSelf);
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
	if (access == OAT_FUNCTION_EXECUTE)
		version_check_function(objectid);

	/* It may be a model, whose former key the scheduler deletes. */
	if (classid == ForeignServerRelationId && (access == OAT_DROP || access == OAT_POST_ALTER) &&
		OidIsValid(installed_extension()))
		shared_wake_after_transaction(ROLE_SCHEDULER);
	if (classid != RelationRelationId || subid != 0)
		return;
	if (access == OAT_DROP)
		before_drop(objectid);
	else if (access == OAT_POST_ALTER && rewrites_are_harmless)
		after_harmless_rewrite(objectid);
}

/* The parser refuses a temporary source before any other hook sees the statement. */
static void
on_report(ErrorData *report)
{
	if (report->sqlerrcode == ERRCODE_FEATURE_NOT_SUPPORTED && report->hint == NULL && report->message_id != NULL &&
		strcmp(report->message_id, "materialized views must not use temporary tables or views") == 0 &&
		debug_query_string != NULL && strstr(debug_query_string, EXTENSION_NAME ".") != NULL)
		report->hint = MemoryContextStrdup(report->assoc_context,
										   "Use a permanent table: background workers cannot see a session's temporary relations.");
	if (next_emit_log != NULL)
		next_emit_log(report);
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
	next_emit_log = emit_log_hook;
	emit_log_hook = on_report;
}
