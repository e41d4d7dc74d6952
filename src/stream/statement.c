/*
 * statement.c
 *	  Follow the utility statements that can affect a stream.
 *
 * TRUNCATE is followed so that the removed rows are logged for streams, ALTER TABLE because some
 * of its commands make streams stale, and DROP so that a dropped stream's private rows go with it.
 * CREATE TABLE AS is noted for query.c, since its query consumes the streams that it reads.
 *
 * This code runs for every utility statement of every database, so it looks at the statement's
 * type before it looks in any catalog.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/definition.h"
#include "catalog/extension.h"
#include "catalog/private_table.h"
#include "compat.h"
#include "stream/retention.h"
#include "stream/source_ddl.h"
#include "stream/statement.h"

PG_FUNCTION_INFO_V1(dt_note_rewrite);

/* The innermost utility statement under way; NULL if there is none, or if its type cannot concern a stream. */
static StreamStatement *current;

/* Whether this process reports its utility statements to this file. */
static bool is_enabled;

bool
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

/*
 * Lock the tables that TRUNCATE names, as far as the user may truncate them.  PostgreSQL
 * calls the object access hook for a table before it locks the table, but the rows must be
 * logged under the lock.
 */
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

void
stream_statement_note_truncate(Oid relid)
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

/* The statement if it is CREATE TABLE AS, or the one that it explains; or NULL. */
static const CreateTableAsStmt *
find_create_table_as(const Node *node)
{
	if (IsA(node, ExplainStmt) && IsA(((ExplainStmt *) node)->query, Query))
		node = ((Query *) ((ExplainStmt *) node)->query)->utilityStmt;
	return node != NULL && IsA(node, CreateTableAsStmt) ? (const CreateTableAsStmt *) node : NULL;
}

static void
before_statement(Node *node, StreamStatement *statement)
{
	const CreateTableAsStmt *create = find_create_table_as(node);

	if (create != NULL)
	{
		const Node *inner = IsA(create->query, Query) ? ((Query *) create->query)->utilityStmt : NULL;

		statement->creates_table = true;
		if (inner != NULL && IsA(inner, ExecuteStmt))
			statement->prepared_name = ((ExecuteStmt *) inner)->name;
	}
	else if (IsA(node, TruncateStmt) && !XactReadOnly && OidIsValid(installed_extension()))
	{
		statement->truncates = true;
		if (has_streams())
			lock_for_truncate((TruncateStmt *) node);
	}
}

/* Mark as stale the streams on a table that a statement names, for the reason "phrase". */
static void
lose_changes(const RangeVar *name, bool with_descendants, const char *phrase)
{
	Oid relid = has_streams() ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;
	ListCell *cell;

	if (OidIsValid(relid))
		foreach(cell, with_descendants ? find_all_inheritors(relid, NoLock, NULL) : list_make1_oid(relid))
			stream_ddl_mark_stale(lfirst_oid(cell), phrase);
}

/*
 * Two commands make streams stale.  Any other rewrite keeps the values of a stream's
 * columns, whose types cannot be altered.
 */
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
after_statement(Node *node, const StreamStatement *statement)
{
	ListCell *cell;

	foreach(cell, statement->triggered)
		if (is_locked(lfirst_oid(cell), RowExclusiveLock))
			stream_ddl_mark_stale(lfirst_oid(cell), "was truncated, and its trigger may have written to it");

	if (IsA(node, AlterTableStmt))
		foreach(cell, ((AlterTableStmt *) node)->cmds)
			after_alter_command((AlterTableStmt *) node, lfirst(cell));

	/* This is left for the statement's end, because its cascade may drop our private tables too. */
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
		   IsA(node, DropOwnedStmt) || find_create_table_as(node) != NULL;
}

void
stream_statement_enter(StreamStatement *statement, Node *node)
{
	*statement = (StreamStatement){.outer = current, .context = CurrentMemoryContext};
	if (!concerns_streams(node))
	{
		current = NULL;
		return;
	}
	statement->node = copyObject(node);
	before_statement(statement->node, statement);
	current = statement;
}

void
stream_statement_leave(const StreamStatement *statement)
{
	Assert(current == (statement->node != NULL ? statement : NULL));

	current = statement->outer;
}

void
stream_statement_finish(const StreamStatement *statement)
{
	Assert(current == statement->outer);

	if (statement->node != NULL)
		after_statement(statement->node, statement);
}

const StreamStatement *
stream_statement_current(void)
{
	return current;
}

void
stream_statement_note_drop(Oid relid)
{
	if (current != NULL && get_rel_relkind(relid) == RELKIND_VIEW)
		current->dropped_stream |= definition_read(relid)->stream_options != NIL;
}

/*
 * Called by an event trigger, since that works on a server that started without
 * the library.  Nothing else would tell a stream that its table was unlogged then.
 */
Datum
dt_note_rewrite(PG_FUNCTION_ARGS)
{
	if (!is_enabled && has_streams())
		stream_ddl_mark_stale(DatumGetObjectId(OidFunctionCall0(F_PG_EVENT_TRIGGER_TABLE_REWRITE_OID)),
							  "was rewritten while the library was not loaded");
	PG_RETURN_VOID();
}

void
stream_statement_enable(void)
{
	is_enabled = true;
}
