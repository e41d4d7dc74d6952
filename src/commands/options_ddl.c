/*
 * options_ddl.c
 *	  Handle the extension's options in CREATE and ALTER MATERIALIZED VIEW.
 *
 * PostgreSQL rejects a storage parameter whose namespace it does not know.  So the options that
 * begin with "dynamic_tables." are taken out of a copy of the statement, PostgreSQL runs what is
 * left, and options.c then applies them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"

#include "catalog/extension.h"
#include "catalog/graph.h"
#include "catalog/relation.h"
#include "catalog/version.h"
#include "commands/command_target.h"
#include "commands/options.h"
#include "commands/options_ddl.h"
#include "refresh/manual.h"
#include "refresh/status.h"

/* Raise an error where a statement that defines a dynamic table cannot run. */
static void
require_runnable(const char *command)
{
	manual_require_writable(command);
	version_report_mismatch(ERROR);
}

void
options_ddl_create(UtilityCall *call)
{
	IntoClause *into = castNode(CreateTableAsStmt, utility_call_edit(call))->into;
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

	/* If the name is taken, PostgreSQL raises an error, or with IF NOT EXISTS does nothing. */
	if (options == NIL || OidIsValid(command_target_find_conflict(into->rel)))
	{
		utility_call_run(call);
		return;
	}

	utility_call_run(call);
	CommandCounterIncrement();

	/* With IF NOT EXISTS, another transaction may have created the relation meanwhile. */
	relid = command_target_find_conflict(into->rel);
	if (!relation_is_uncommitted(relid))
		return;
	command_target_lock(relid);
	options_apply(relid, options, load);
	if (load && call->completion != NULL)
		SetQueryCompletion(call->completion, CMDTAG_SELECT, status_read(relid, NULL).rows);
}

/*
 * Take the extension's options out of the statement and return them.  A command that is left empty
 * is removed.
 */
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

/* Run what is left of the statement, if anything, and apply the options that were taken out of it. */
static void
alter_options(UtilityCall *call, const AlterTableStmt *statement, List *options)
{
	Oid relid = RangeVarGetRelid(statement->relation, NoLock, statement->missing_ok);

	Assert(options != NIL && call->statement->utilityStmt == (const Node *) statement);

	if (!OidIsValid(relid))
	{
		utility_call_run(call);
		return;
	}
	require_runnable("ALTER MATERIALIZED VIEW");
	if (!is_dynamic_table(relid) || !OidIsValid(installed_extension()))
		options_await_capture();
	command_target_lock(relid);
	if (statement->cmds != NIL)
		utility_call_run(call);
	CommandCounterIncrement();
	options_apply(relid, options, graph_is_populated(relid));
}

void
options_ddl_alter(UtilityCall *call)
{
	AlterTableStmt *statement = castNode(AlterTableStmt, utility_call_edit(call));
	List *options = extract_altered_options(statement);

	if (options != NIL)
		alter_options(call, statement, options);
	else
		utility_call_run(call);
}
