/*
 * expectations.c
 *	  Add and drop expectations, and keep them in step with renamed columns.
 *
 * An expectation is stored in its dynamic table's Definition, with its condition as text.  RENAME
 * COLUMN would break that text.  So before the statement each condition is parsed into a tree,
 * which refers to columns by number, and after it the tree is turned back into text.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/extension.h"
#include "catalog/foreign_server.h"
#include "catalog/locks.h"
#include "catalog/relation.h"
#include "commands/command_target.h"
#include "commands/expectations.h"
#include "commands/options.h"
#include "expectation/condition.h"
#include "expectation/expectation.h"
#include "util/arguments.h"
#include "util/attempt.h"
#include "util/owner.h"

PG_FUNCTION_INFO_V1(dt_add_expectation);
PG_FUNCTION_INFO_V1(dt_drop_expectation);

/* An expectation during RENAME COLUMN. */
typedef struct ParsedExpectation
{
	Definition *definition;	  /* the same for all expectations of the table */
	Expectation *expectation; /* within that Definition */
	Node *condition;		  /* refers to columns by number */
} ParsedExpectation;

/* Lock the dynamic table that the first argument names, and read its Definition. */
static Definition *
lock_definition(FunctionCallInfo fcinfo, const char *command)
{
	argument_require(fcinfo, 0, "table_name");
	return definition_read(command_target_lock_argument(fcinfo, command));
}

static Expectation *
find_expectation(const Definition *definition, const char *name)
{
	ListCell *cell;

	foreach(cell, definition->expectations)
		if (strcmp(((Expectation *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	return NULL;
}

/*
 * Check a condition and return the text to store.  It is parsed as the table's owner, but its
 * names and constants mean what they do in the caller's session.
 */
static char *
stored_condition(Relation table, const char *text)
{
	SavedIdentity caller = owner_enter(table->rd_rel->relowner, owner_capture_settings());
	char *stored = expectation_to_stored(RelationGetRelid(table), expectation_parse(table, text));

	owner_leave(caller);
	return stored;
}

/*
 * Check the rows that the table has now against a new expectation.  This reads the latest rows
 * whatever the isolation level, since the next refresh checks only what it changes in them.
 */
static void
check_present_rows(Relation table, const Definition *definition, const Expectation *expectation)
{
	SavedIdentity caller = owner_enter(table->rd_rel->relowner, definition->settings);

	Assert(lock_is_held(definition->relid, LOCK_TO_REDEFINE));

	CommandCounterIncrement();
	PushActiveSnapshot(GetLatestSnapshot());
	expectation_check_stored(table, definition, expectation);
	PopActiveSnapshot();
	owner_leave(caller);
}

Datum
dt_add_expectation(PG_FUNCTION_ARGS)
{
	Definition *definition = lock_definition(fcinfo, "add_expectation()");
	Expectation expectation = {.name = server_name_argument(fcinfo, 1),
							   .fails = options_parse_either("on_violation", argument_optional_text(fcinfo, 3), "warn", "fail")};
	Expectation *existing = find_expectation(definition, expectation.name);
	Relation table = table_open(definition->relid, AccessShareLock);

	argument_require(fcinfo, 2, "condition");
	if (existing != NULL && !argument_flag(fcinfo, 4))
		ereport(ERROR,
				(errcode(ERRCODE_DUPLICATE_OBJECT),
				 errmsg("expectation \"%s\" of dynamic table \"%s\" already exists", expectation.name,
						RelationGetRelationName(table)),
				 errhint("Pass or_replace => true to replace it.")));
	expectation.condition = stored_condition(table, argument_optional_text(fcinfo, 2));
	check_present_rows(table, definition, &expectation);
	table_close(table, NoLock);

	definition->expectations = lappend(list_delete_ptr(definition->expectations, existing), &expectation);
	definition_write(definition);
	PG_RETURN_VOID();
}

Datum
dt_drop_expectation(PG_FUNCTION_ARGS)
{
	Definition *definition = lock_definition(fcinfo, "drop_expectation()");
	const char *name = server_name_argument(fcinfo, 1);
	Expectation *existing = find_expectation(definition, name);
	bool if_exists = argument_flag(fcinfo, 2);

	if (existing == NULL)
	{
		ereport(if_exists ? NOTICE : ERROR,
				(if_exists ? 0 : errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("expectation \"%s\" of dynamic table \"%s\" does not exist%s", name,
						get_rel_name(definition->relid), if_exists ? ", skipping" : "")));
		PG_RETURN_VOID();
	}
	definition->expectations = list_delete_ptr(definition->expectations, existing);
	definition_write(definition);
	expectation_forget(definition->relid, name);
	PG_RETURN_VOID();
}

/* Fill in the condition of a ParsedExpectation.  Runs in a subtransaction. */
static void
parse_stored(void *arg)
{
	ParsedExpectation *parsed = arg;
	Relation table = table_open(parsed->definition->relid, AccessShareLock);
	SavedIdentity caller = owner_enter(table->rd_rel->relowner, parsed->definition->settings);

	parsed->condition = expectation_from_stored(table, parsed->expectation->condition);
	owner_leave(caller);
	table_close(table, NoLock);
}

List *
expectations_before_rename(const RenameStmt *statement)
{
	Oid relid = statement->renameType == OBJECT_COLUMN ? RangeVarGetRelid(statement->relation, NoLock, true) : InvalidOid;
	Definition *definition;
	List *conditions = NIL;
	ListCell *cell;

	if (!is_dynamic_table(relid) || !OidIsValid(installed_extension()))
		return NIL;
	command_target_lock(relid);
	definition = definition_read(relid);
	foreach(cell, definition->expectations)
	{
		ParsedExpectation *parsed = palloc(sizeof(ParsedExpectation));
		ErrorData *error;

		/* A condition that no longer parses is left as it is, and does not stop the statement. */
		*parsed = (ParsedExpectation){definition, lfirst(cell)};
		error = attempt_subtransaction(parse_stored, parsed);
		if (error == NULL)
			conditions = lappend(conditions, parsed);
		else if (error_is_interruption(error) || error_is_contention(error))
			ReThrowError(error);
	}
	return conditions;
}

void
expectations_after_rename(List *conditions)
{
	Definition *definition = conditions != NIL ? ((ParsedExpectation *) linitial(conditions))->definition : NULL;
	SavedIdentity caller;
	ListCell *cell;

	if (definition == NULL)
		return;
	Assert(lock_is_held(definition->relid, LOCK_TO_REDEFINE));
	CommandCounterIncrement();
	caller = owner_enter(relation_owner(definition->relid), definition->settings);
	foreach(cell, conditions)
	{
		ParsedExpectation *parsed = lfirst(cell);

		parsed->expectation->condition = expectation_to_stored(definition->relid, parsed->condition);
	}
	owner_leave(caller);
	definition_write(definition);
}
