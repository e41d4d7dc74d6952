/*
 * utility.c
 *	  Our part in PostgreSQL's own statements.
 *
 * This runs for every utility statement of every database, so it looks at a
 * statement's type before it looks in any catalog.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_database.h"
#include "catalog/pg_extension.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "source/identity_dump.h"
#include "capture/tracking.h"
#include "catalog/access.h"
#include "catalog/graph.h"
#include "catalog/locks.h"
#include "catalog/version.h"
#include "catalog/warehouses.h"
#include "compat.h"
#include "commands/database.h"
#include "commands/expectations.h"
#include "commands/guards.h"
#include "commands/owner_change.h"
#include "commands/dependency_ddl.h"
#include "commands/options.h"
#include "commands/refresh_statement.h"
#include "commands/tracking_grants.h"
#include "commands/update.h"
#include "commands/utility.h"
#include "refresh/manual.h"
#include "source/partitions.h"
#include "refresh/target/result.h"
#include "refresh/state.h"
#include "refresh/status.h"
#include "util/settings.h"
#include "util/shared.h"

static void
pass_on(const UtilityCall *call)
{
	call->run(call);
}

static Node *
editable_statement(UtilityCall *call)
{
	call->statement = copyObject(call->statement);
	call->read_only_tree = false;
	return call->statement->utilityStmt;
}

static bool
is_installed(void)
{
	return OidIsValid(installed_extension());
}

/* For a statement that defines or refreshes a dynamic table. */
static void
require_runnable(const char *command)
{
	manual_require_writable(command);
	version_report_mismatch(ERROR);
}

void
utility_execute(Node *statement, const char *text)
{
	PlannedStmt *wrapper = makeNode(PlannedStmt);

	wrapper->commandType = CMD_UTILITY;
	wrapper->canSetTag = true;
	wrapper->utilityStmt = statement;
	wrapper->stmt_location = -1;

	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	ProcessUtility(wrapper, text, false, PROCESS_UTILITY_QUERY, NULL, NULL, None_Receiver, NULL);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

void
utility_drop_table(Oid relid, DropBehavior behavior)
{
	DropStmt *statement = makeNode(DropStmt);

	statement->removeType = OBJECT_MATVIEW;
	statement->behavior = behavior;
	statement->objects = list_make1(list_make2(makeString(get_namespace_name(get_rel_namespace(relid))),
											   makeString(get_rel_name(relid))));
	utility_execute((Node *) statement, psprintf("DROP MATERIALIZED VIEW %s", access_qualified_name(relid)));
}

static Oid
find_relation(const RangeVar *name)
{
	return RangeVarGetRelid(name, NoLock, true);
}

Oid
utility_find_existing(const RangeVar *name)
{
	return get_relname_relid(name->relname, RangeVarGetCreationNamespace(name));
}

static void
create_view(UtilityCall *call)
{
	IntoClause *into = castNode(CreateTableAsStmt, editable_statement(call))->into;
	bool load = !into->skipData;
	List *options = NIL;
	Oid relid;

	options_extract(&into->options, &options);
	if (options != NIL)
	{
		require_runnable("CREATE MATERIALIZED VIEW");
		options_validate(options);
		if (isAnyTempNamespace(RangeVarGetCreationNamespace(into->rel)))
			ereport(ERROR,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("a dynamic table cannot be temporary"),
					 errdetail("Background workers refresh it, and they cannot see a session's temporary relations."),
					 errhint("Create it in a permanent schema.")));
		options_await_capture();
		into->skipData = true;
	}
	if (options == NIL || OidIsValid(utility_find_existing(into->rel)))
	{
		pass_on(call);
		return;
	}

	pass_on(call);
	CommandCounterIncrement();

	/* With IF NOT EXISTS, another transaction may just have got there first. */
	relid = utility_find_existing(into->rel);
	if (!relation_is_uncommitted(relid))
		return;
	options_lock(relid);
	options_apply(relid, options, load);
	if (load && call->completion != NULL)
		SetQueryCompletion(call->completion, CMDTAG_SELECT, status_read(relid, NULL).rows);
}

static bool
has_command(const AlterTableStmt *statement, AlterTableType type)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
		if (lfirst_node(AlterTableCmd, cell)->subtype == type)
			return true;
	return false;
}

static List *
extract_altered_options(AlterTableStmt *statement)
{
	List *options = NIL;
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		AlterTableCmd *command = lfirst_node(AlterTableCmd, cell);
		List *ours = NIL;
		ListCell *option;

		if (command->subtype != AT_SetRelOptions && command->subtype != AT_ResetRelOptions)
			continue;
		options_extract((List **) &command->def, &ours);
		foreach(option, ours)
			if (command->subtype == AT_ResetRelOptions)
				lfirst_node(DefElem, option)->defaction = DEFELEM_DROP;
		options = list_concat(options, ours);
		if (command->def == NULL)
			statement->cmds = foreach_delete_current(statement->cmds, cell);
	}
	return options;
}

static void
alter_options(UtilityCall *call, const AlterTableStmt *statement, List *options)
{
	Oid relid = RangeVarGetRelid(statement->relation, NoLock, statement->missing_ok);

	if (!OidIsValid(relid))
	{
		pass_on(call);
		return;
	}
	require_runnable("ALTER MATERIALIZED VIEW");
	if (!is_dynamic_table(relid) || !is_installed())
		options_await_capture();
	options_lock(relid);
	if (statement->cmds != NIL)
		pass_on(call);
	CommandCounterIncrement();
	options_apply(relid, options, graph_is_populated(relid));
}

static void
alter_table(UtilityCall *call)
{
	AlterTableStmt *statement = castNode(AlterTableStmt, call->statement->utilityStmt);
	bool changes_identity = has_command(statement, AT_ReplicaIdentity);
	bool changes_owner = has_command(statement, AT_ChangeOwner);
	Oid given = changes_owner ? find_relation(statement->relation) : InvalidOid;
	List *owners = OidIsValid(given) ? owner_change_relation_owners(given) : NIL;
	List *options = NIL;

	if (has_command(statement, AT_SetRelOptions) || has_command(statement, AT_ResetRelOptions))
	{
		statement = castNode(AlterTableStmt, editable_statement(call));
		options = extract_altered_options(statement);
	}
	if (options != NIL)
		alter_options(call, statement, options);
	else
		pass_on(call);

	if ((changes_identity || changes_owner) && is_installed())
	{
		CommandCounterIncrement();
		if (changes_identity)
		{
			tracking_keep_identity(find_relation(statement->relation));
			identity_dump_follow_change(find_relation(statement->relation), partitions_ancestors(find_relation(statement->relation)));
		}
		if (changes_owner)
		{
			state_follow_owner(find_relation(statement->relation));
			owner_change_follow_relation(find_relation(statement->relation), owners);
		}
	}
}

static void
reassign_owned(UtilityCall *call)
{
	List *relation_owners = owner_change_relation_owners(InvalidOid);
	List *task_owners = owner_change_task_owners();
	ListCell *cell;

	pass_on(call);
	CommandCounterIncrement();
	if (!is_installed())
		return;
	foreach(cell, definition_relids())
	{
		state_follow_owner(lfirst_oid(cell));
		owner_change_follow_relation(lfirst_oid(cell), relation_owners);
	}
	owner_change_follow_tasks(task_owners);
}

static void
alter_owner(UtilityCall *call, const AlterOwnerStmt *statement)
{
	bool may_be_task = (statement->objectType == OBJECT_FUNCTION || statement->objectType == OBJECT_ROUTINE ||
						statement->objectType == OBJECT_PROCEDURE || statement->objectType == OBJECT_AGGREGATE) &&
					   is_installed();
	List *owners = may_be_task ? owner_change_task_owners() : NIL;

	pass_on(call);
	if (!may_be_task)
		return;
	CommandCounterIncrement();
	owner_change_follow_tasks(owners);
}

static void
retire_roles(UtilityCall *call, List *roles)
{
	pass_on(call);
	CommandCounterIncrement();
	if (is_installed())
		tracking_grants_forget(roles);
}

static bool
is_on_plain_columns(const IndexStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->indexParams)
		if (lfirst_node(IndexElem, cell)->expr != NULL)
			return false;
	return statement->whereClause == NULL;
}

/* Our relations are written as catalogs are, which crashes on an index that needs the executor. */
static void
refuse_computed_index(const IndexStmt *statement)
{
	Oid relid = is_on_plain_columns(statement) ? InvalidOid : find_relation(statement->relation);

	if (OidIsValid(relid) && is_private_table(relid))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" holds the internal state of dynamic_tables", get_rel_name(relid)),
				 errdetail("It cannot have a partial index, or one on expressions.")));
}

/* During a restore, a refresh can make a table's index before the dump's copy comes. */
static void
make_way_for_index(const IndexStmt *statement)
{
	Oid relid;

	if (statement->idxname == NULL || strstr(statement->idxname, "_" RESULT_INDEX_LABEL) == NULL ||
		statement->concurrent || statement->if_not_exists)
		return;
	relid = find_relation(statement->relation);
	if (!OidIsValid(relid) || !is_dynamic_table(relid) || !is_installed())
		return;
	options_lock(relid);
	result_drop_index(relid);
}

static void
refresh_view(UtilityCall *call, RefreshMatViewStmt *statement)
{
	Oid relid = find_relation(statement->relation);

	if (OidIsValid(relid) && is_private_table(relid))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" holds the internal state of dynamic_tables", get_rel_name(relid)),
				 errhint("Leave out the schemas dynamic_tables and dynamic_tables_state.")));
	if (!is_dynamic_table(relid) || !is_installed())
	{
		pass_on(call);
		return;
	}

	refresh_statement_execute(statement, relid);
}

static void
replace_view(UtilityCall *call, const ViewStmt *statement)
{
	Oid relid;

	pass_on(call);
	if (!statement->replace || !is_installed())
		return;
	CommandCounterIncrement();
	relid = utility_find_existing(statement->view);
	if (OidIsValid(relid))
	{
		graph_check_view(relid);
		definition_announce(relid);
	}
}

static void
rename_object(UtilityCall *call, const RenameStmt *statement)
{
	List *conditions = expectations_before_rename(statement);
	Oid relid = statement->renameType == OBJECT_TABLE || statement->renameType == OBJECT_INDEX ? find_relation(statement->relation) : InvalidOid;

	database_make_way((Node *) statement);
	if (statement->renameType == OBJECT_FOREIGN_SERVER && server_find(&warehouse_kind, strVal(statement->object), true) != NULL)
		warehouse_check_new_name(statement->newname);

	/* A label of version 0.1.0 has only the role's name, which is about to change. */
	if (statement->renameType == OBJECT_ROLE && is_installed() && !XactReadOnly)
		definition_update_trackers();
	pass_on(call);
	CommandCounterIncrement();
	if (statement->renameType == OBJECT_ROLE && is_installed())
		definition_update_trackers();
	else if (statement->renameType == OBJECT_SCHEMA && is_installed())
		identity_dump_record_all();
	else if (OidIsValid(relid) && is_installed())
		identity_dump_record_consumers(relid);
	expectations_after_rename(conditions);
}

static void
change_publication(UtilityCall *call)
{
	pass_on(call);
	CommandCounterIncrement();
	if (is_installed())
		tracking_check_publications();
}

/* A refresh under way could add to the extension after its members are listed. */
static void
stop_refreshes_before_drop(const DropStmt *statement)
{
	ListCell *cell;

	if (statement->removeType != OBJECT_EXTENSION || !list_member(statement->objects, makeString(EXTENSION_NAME)) ||
		!is_installed() || !object_ownercheck(ExtensionRelationId, installed_extension(), GetUserId()))
		return;
	foreach(cell, definition_relids())
		lock_take(lfirst_oid(cell), LOCK_TO_REDEFINE, 0);
}

static void
refuse_writes(const Node *statement)
{
	ListCell *cell;

	if (IsA(statement, TruncateStmt))
	{
		foreach(cell, ((const TruncateStmt *) statement)->relations)
			guards_refuse_write(find_relation(lfirst(cell)));
	}
	else if (((const CopyStmt *) statement)->is_from)
		guards_refuse_write(find_relation(((const CopyStmt *) statement)->relation));
}

void
utility_process(UtilityCall *call)
{
	Node *statement = call->statement->utilityStmt;

	dependency_ddl_note_statement(statement);
	switch (nodeTag(statement))
	{
		case T_CreateTableAsStmt:
			if (((CreateTableAsStmt *) statement)->objtype != OBJECT_MATVIEW)
				break;
			create_view(call);
			return;
		case T_AlterTableStmt:
			alter_table(call);
			return;
		case T_RefreshMatViewStmt:
			refresh_view(call, (RefreshMatViewStmt *) statement);
			return;
		case T_ViewStmt:
			replace_view(call, (ViewStmt *) statement);
			return;
		case T_RenameStmt:
			rename_object(call, (RenameStmt *) statement);
			return;
		case T_CreatePublicationStmt:
		case T_AlterPublicationStmt:
			change_publication(call);
			return;
		case T_ReassignOwnedStmt:
			reassign_owned(call);
			return;
		case T_AlterOwnerStmt:
			alter_owner(call, (AlterOwnerStmt *) statement);
			return;
		case T_DropOwnedStmt:
			retire_roles(call, ((DropOwnedStmt *) statement)->roles);
			return;
		case T_DropRoleStmt:
			retire_roles(call, ((DropRoleStmt *) statement)->roles);
			return;
		case T_SecLabelStmt:
			pass_on(call);
			tracking_grants_follow_label((SecLabelStmt *) statement);
			return;
		case T_AlterExtensionStmt:
			if (!update_is_pending((AlterExtensionStmt *) statement))
				break;
			pass_on(call);
			update_finish();
			return;
		case T_CreateForeignServerStmt:
			if (strcmp(((CreateForeignServerStmt *) statement)->fdwname, warehouse_kind.wrapper) == 0)
				warehouse_check_new_name(((CreateForeignServerStmt *) statement)->servername);
			break;
		case T_IndexStmt:
			refuse_computed_index((IndexStmt *) statement);
			make_way_for_index((IndexStmt *) statement);
			break;
		case T_DropStmt:
			stop_refreshes_before_drop((DropStmt *) statement);
			break;
		case T_TruncateStmt:
		case T_CopyStmt:
			refuse_writes(statement);
			break;
		default:
			database_make_way(statement);
			break;
	}
	pass_on(call);
}
