/*
 * hooks.c
 *	  The server's hooks, through which streams see statements.
 *
 * These run for every statement of every database, so each looks at what is at
 * hand before it looks in any catalog.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/prepare.h"
#include "miscadmin.h"
#include "optimizer/planner.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/definition.h"
#include "catalog/private_table.h"
#include "compat.h"
#include "stream/hooks.h"
#include "stream/reading.h"
#include "stream/retention.h"
#include "stream/source_ddl.h"

PG_FUNCTION_INFO_V1(dt_note_rewrite);

/* What the innermost utility statement is about. */
typedef struct Statement
{
	MemoryContext context;
	bool creates_table; /* from a query */
	bool truncates;
	List *truncated;			/* OIDs that it has come to */
	List *triggered;			/* those of them that a trigger may write to after their rows were logged */
	const char *prepared_query; /* that CREATE TABLE AS executes; or NULL */
	bool dropped_stream;
} Statement;

static ProcessUtility_hook_type next_utility;
static planner_hook_type next_planner;
static ExecutorStart_hook_type next_executor_start;
static object_access_hook_type next_object_access;

static Statement *current;

static bool
has_streams(void)
{
	PrivateScan *scan;
	bool found;

	if (!OidIsValid(installed_extension()))
		return false;
	scan = private_table_scan(PRIVATE_STREAMS, InvalidOid);
	found = private_table_next(scan);
	private_table_end(scan);
	return found;
}

static PlannedStmt *
on_plan(Query *query, const char *text, int options, ParamListInfo parameters)
{
	bool writes = query->commandType != CMD_SELECT || query->hasModifyingCTE || (current != NULL && current->creates_table);
	List *streams = writes ? reading_streams_of_query(query) : NIL;
	PlannedStmt *statement = next_planner(query, text, options, parameters);

	reading_keep_in_plan(statement, streams);
	return statement;
}

static bool
is_writing(const QueryDesc *query)
{
	return query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE ||
		   query->dest->mydest == DestIntoRel ||
		   (current != NULL && current->prepared_query != NULL && strcmp(current->prepared_query, query->sourceText) == 0);
}

static void
on_executor_start(QueryDesc *query, int flags)
{
	bool runs = (flags & (EXEC_FLAG_EXPLAIN_ONLY | EXEC_FLAG_WITH_NO_DATA)) == 0 && !IsParallelWorker();
	List *streams = runs ? reading_find_streams(query->plannedstmt) : NIL;
	bool consumes = streams != NIL && is_writing(query);
	ListCell *cell;

	if (consumes)
		reading_lock(streams, query);
	next_executor_start(query, flags);
	foreach(cell, streams)
		reading_begin(lfirst(cell), query->snapshot, consumes);
}

/* PostgreSQL announces a table before it locks it, and its rows must be logged after. */
static void
lock_for_truncate(const TruncateStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->relations)
	{
		Oid relid = RangeVarGetRelid((RangeVar *) lfirst(cell), NoLock, true);

		if (relid < FirstNormalObjectId || pg_class_aclcheck(relid, GetUserId(), ACL_TRUNCATE) != ACLCHECK_OK)
			return;
		LockRelationOid(relid, AccessExclusiveLock);
	}
}

static bool
is_locked(Oid relid, LOCKMODE mode)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	return compat_lock_is_held(&tag, mode);
}

static void
before_truncate(Oid relid)
{
	MemoryContext caller;
	Relation table;

	if (current == NULL || !current->truncates || list_member_oid(current->truncated, relid) ||
		get_rel_relkind(relid) != RELKIND_RELATION || !is_locked(relid, AccessExclusiveLock))
		return;
	caller = MemoryContextSwitchTo(current->context);
	current->truncated = lappend_oid(current->truncated, relid);
	if (stream_ddl_before_truncate(relid))
	{
		table = table_open(relid, NoLock);
		if (table->trigdesc != NULL && table->trigdesc->trig_truncate_before_statement)
			current->triggered = lappend_oid(current->triggered, relid);
		table_close(table, NoLock);
	}
	MemoryContextSwitchTo(caller);
}

static void
before_statement(Node *node, Statement *statement)
{
	if (IsA(node, CreateTableAsStmt))
	{
		const CreateTableAsStmt *create = (CreateTableAsStmt *) node;
		const Node *inner = IsA(create->query, Query) ? ((Query *) create->query)->utilityStmt : NULL;

		statement->creates_table = true;
		if (inner != NULL && IsA(inner, ExecuteStmt))
			statement->prepared_query = pstrdup(FetchPreparedStatement(((ExecuteStmt *) inner)->name, true)->plansource->query_string);
	}
	else if (IsA(node, TruncateStmt) && !XactReadOnly && OidIsValid(installed_extension()))
	{
		statement->truncates = true;
		if (has_streams())
			lock_for_truncate((TruncateStmt *) node);
	}
}

static void
lose_changes(const RangeVar *name, bool with_descendants, const char *phrase)
{
	Oid relid = has_streams() ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;
	ListCell *cell;

	if (OidIsValid(relid))
		foreach(cell, with_descendants ? find_all_inheritors(relid, NoLock, NULL) : list_make1_oid(relid))
			stream_ddl_lose(lfirst_oid(cell), phrase);
}

/* Any other rewrite keeps the values of a stream's columns, whose types cannot be altered. */
static void
after_alter_command(const AlterTableStmt *statement, const AlterTableCmd *command)
{
	AlterTableType type = command->subtype;

	if (type == AT_SetUnLogged)
		lose_changes(statement->relation, false, "was made unlogged");
	else if (compat_sets_expression(type))
		lose_changes(statement->relation, true, "had a generated column computed anew");
}

static void
after_statement(Node *node, const Statement *statement)
{
	ListCell *cell;

	foreach(cell, statement->triggered)
		if (is_locked(lfirst_oid(cell), RowExclusiveLock))
			stream_ddl_lose(lfirst_oid(cell), "was truncated, and its trigger may have written to it");

	if (IsA(node, AlterTableStmt))
		foreach(cell, ((AlterTableStmt *) node)->cmds)
			after_alter_command((AlterTableStmt *) node, lfirst(cell));

	/* This waits for the statement's end, because its cascade may take our own relations too. */
	if (statement->dropped_stream && ActiveSnapshotSet())
	{
		CommandCounterIncrement();
		if (OidIsValid(installed_extension()))
			retention_forget_dropped();
	}
}

static bool
concerns_streams(const Node *node)
{
	return IsA(node, AlterTableStmt) || IsA(node, TruncateStmt) || IsA(node, DropStmt) ||
		   IsA(node, DropOwnedStmt) || IsA(node, CreateTableAsStmt);
}

static void
on_utility(PlannedStmt *planned, const char *text, bool read_only_tree, ProcessUtilityContext context,
		   ParamListInfo parameters, QueryEnvironment *environment, DestReceiver *destination,
		   QueryCompletion *completion)
{
	/* The statement's own tree does not come back unchanged. */
	Node *node = concerns_streams(planned->utilityStmt) ? copyObject(planned->utilityStmt) : NULL;
	Statement statement = {CurrentMemoryContext};
	Statement *outer = current;

	if (node != NULL)
		before_statement(node, &statement);
	current = node != NULL ? &statement : NULL;
	PG_TRY();
	{
		next_utility(planned, text, read_only_tree, context, parameters, environment, destination, completion);
	}
	PG_FINALLY();
	{
		current = outer;
	}
	PG_END_TRY();
	if (node != NULL)
		after_statement(node, &statement);
}

static void
on_object_access(ObjectAccessType access, Oid classid, Oid objectid, int subid, void *arg)
{
	if (next_object_access != NULL)
		next_object_access(access, classid, objectid, subid, arg);
	if (classid != RelationRelationId || subid != 0 || current == NULL)
		return;
	if (access == OAT_TRUNCATE)
		before_truncate(objectid);
	else if (access == OAT_DROP && get_rel_relkind(objectid) == RELKIND_VIEW)
		current->dropped_stream |= definition_read(objectid)->stream_options != NIL;
}

/*
 * Called by an event trigger, since that works on a server that started without
 * the library.  Nothing else would tell a stream that its table was unlogged then.
 */
Datum
dt_note_rewrite(PG_FUNCTION_ARGS)
{
	if (next_utility == NULL && has_streams())
		stream_ddl_lose(DatumGetObjectId(OidFunctionCall0(F_PG_EVENT_TRIGGER_TABLE_REWRITE_OID)),
						"was rewritten while the library was not loaded");
	PG_RETURN_VOID();
}

void
stream_hooks_install(void)
{
	next_utility = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = on_utility;
	next_planner = planner_hook != NULL ? planner_hook : standard_planner;
	planner_hook = on_plan;
	next_executor_start = ExecutorStart_hook != NULL ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = on_executor_start;
	next_object_access = object_access_hook;
	object_access_hook = on_object_access;
}
