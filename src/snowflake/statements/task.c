/*
 * task.c
 *	  CREATE, ALTER, DROP and EXECUTE TASK.
 */
#include "postgres.h"

#include "snowflake/statements/command.h"

static const OptionSpec task_options[] = {
	{"warehouse", OPTION_NAME, "warehouse"},
	{"schedule", OPTION_TEXT, "schedule"},
	{"when", OPTION_CONDITION, "condition"},
	{"after", OPTION_NAMES, "after"},
	{"finalize", OPTION_NAME, "finalize"},
	{"config", OPTION_TEXT, "config"},
	{"allow_overlapping_execution", OPTION_BOOLEAN, "allow_overlapping_execution"},
	{"overlap_policy", OPTION_TEXT, "allow_overlapping_execution"},
	{"user_task_timeout_ms", OPTION_MILLISECONDS, "timeout"},
	{"task_auto_retry_attempts", OPTION_INTEGER, "retry_attempts"},
	{"suspend_task_after_num_failures", OPTION_INTEGER, "suspend_after_failures"},
	{"user_task_minimum_trigger_interval_in_seconds", OPTION_SECONDS, "minimum_trigger_interval"},
	{"error_integration", OPTION_NAME, "error_integration"},
	{"success_integration", OPTION_NAME, "success_integration"},
	{"user_task_managed_initial_warehouse_size|serverless_task_min_statement_size|serverless_task_max_statement_size|"
	 "target_completion_interval",
	 OPTION_IGNORED, "A task with no WAREHOUSE runs in the default one."},
	{"timezone|timestamp_input_format|date_input_format", OPTION_REFUSED,
	 "A task keeps the time zone and formats of the session that creates it."},
	{"clone", OPTION_REFUSED},
	{NULL},
};

static List *
read_task_options(ScriptCommand *command)
{
	List *options = sf_options_read(command->scope, &command->rest, task_options);
	ListCell *cell;

	foreach(cell, options)
	{
		ScriptOption *option = lfirst(cell);

		if (!token_is(option->token, "overlap_policy"))
			continue;
		if (pg_strcasecmp(option->text, "no_overlap") != 0 && pg_strcasecmp(option->text, "allow_child_overlap") != 0)
			sf_refuse(option->token, psprintf("OVERLAP_POLICY = %s", sf_keywords((TokenSpan){option->token + 2, command->whole.end}, 1)),
					  "Use NO_OVERLAP or ALLOW_CHILD_OVERLAP.");
		option->sql = pg_strcasecmp(option->text, "no_overlap") == 0 ? "false" : "true";
	}
	return options;
}

/*
 * Take a task's body.  A single query or CALL stays a statement, so that a CALL may commit.
 * Anything else becomes a block.
 */
static const char *
task_body(ScriptCommand *command)
{
	TokenSpan body = command->rest;
	ScriptScope *scope = block_open(command->scope);
	const char *sql;

	if (span_is_empty(body))
		sf_expected(body, "a statement");
	if (span_length(body) == 3 && span_at(body, "execute immediate") && body.end[-1].kind == TOKEN_STRING)
		body.first += 2;
	if (span_length(body) == 1 && body.first->kind == TOKEN_STRING)
	{
		body = split_string(body.first);
		command_warn_of_updates(body);
	}

	if (span_at(body, "call") && !span_has(body, ";"))
		sql = command_translate(command->scope, body);
	else if (query_starts(body) && !span_has(body, ";"))
		sql = sql_check_syntax(query_translate(scope, body));
	else
		sql = block_translate(scope, body);
	command->rest.first = command->rest.end;
	return sql_dollar_quoted(psprintf("\n%s\n", sql));
}

const char *
sf_create_task(ScriptCommand *command)
{
	ObjectName name = command_name(command);
	List *options = read_task_options(command);
	const char *body;

	span_expect(&command->rest, "as");
	sf_options_assume_warehouses(options);
	body = task_body(command);
	return command_call(command->scope, psprintf("dynamic_tables.create_task(%s%s%s, body => %s)", name_literal(name),
												 sf_options_arguments(options), sf_options_creation(command), body));
}

static const char *
unset_argument(List *options)
{
	StringInfoData names;
	ListCell *cell;

	initStringInfo(&names);
	foreach(cell, options)
		sql_add_item(&names, ", ", ((ScriptOption *) lfirst(cell))->argument);
	return options != NIL ? psprintf(", unset => '{%s}'", names.data) : "";
}

/* The arguments of alter_task() after the name. */
static const char *
alteration(ScriptCommand *command, ObjectName name)
{
	TokenSpan *rest = &command->rest;
	TokenSpan action = *rest;

	if (span_accept(rest, "modify as"))
		return psprintf(", body => %s", task_body(command));
	if (span_accept(rest, "remove when"))
		return ", unset => '{condition}'";
	if (span_accept(rest, "unset"))
		return unset_argument(sf_options_read_unset(span_until(rest, ";"), task_options));
	if (span_at(*rest, "add after|remove after") && span_accept(rest, "add|remove"))
	{
		List *options = read_task_options(command);

		if (list_length(options) != 1)
			sf_expected(action, "only the names of tasks");
		return psprintf(", after => " SF "task_parents(%s, %s => %s)", name_literal(name),
						span_at(action, "add") ? "added" : "removed", ((ScriptOption *) linitial(options))->sql);
	}
	if (!span_at(*rest, "modify when|set"))
		sf_refuse(action.first, psprintf("ALTER TASK ... %s", sf_keywords(action, 2)), NULL);
	rest->first++;
	return sf_options_arguments(read_task_options(command));
}

const char *
sf_alter_task(ScriptCommand *command)
{
	ObjectName name = command_name(command);
	const Token *action = command->rest.first;
	const char *call;

	command_prepare_if(command);
	if (span_accept(&command->rest, "resume|suspend"))
		call = psprintf("dynamic_tables.%s_task(%s)", action->value, name_literal(name));
	else
	{
		ScriptCommand inner = *command;

		/* The task's body is not part of the block that IF EXISTS makes. */
		if (command->if_exists)
			inner.scope = command->scope->outer;
		call = psprintf("dynamic_tables.alter_task(%s%s)", name_literal(name), alteration(&inner, name));
		command->rest = inner.rest;
	}
	span_expect_end(command->rest);
	return command_if(command, psprintf(SF "task_id(%s) IS NOT NULL", name_literal(name)), command_call(command->scope, call));
}

const char *
sf_drop_task(ScriptCommand *command)
{
	ObjectName name = command_dropped_name(command);

	span_expect_end(command->rest);
	return command_call(command->scope, psprintf("dynamic_tables.drop_task(%s%s)", name_literal(name),
												 command->if_exists ? ", if_exists => true" : ""));
}

const char *
sf_execute_task(ScriptCommand *command)
{
	ObjectName name = command_name(command);
	bool retries = span_accept(&command->rest, "retry last");

	if (!span_is_empty(command->rest))
		sf_refuse(command->rest.first, psprintf("EXECUTE TASK ... %s", sf_keywords(command->rest, 2)), NULL);
	return command_call(command->scope, psprintf("dynamic_tables.execute_task(%s%s)", name_literal(name),
												 retries ? ", retry_last => true" : ""));
}
