/*
 * dynamic_table.c
 *	  CREATE, ALTER and DROP DYNAMIC TABLE.
 */
#include "postgres.h"

#include "snowflake/statements/command.h"

static const OptionSpec table_options[] = {
	{"target_lag|lag", OPTION_TEXT, "target_lag"},
	{"scheduler", OPTION_TEXT, "scheduler"},
	{"warehouse", OPTION_NAME, "warehouse"},
	{"initialization_warehouse", OPTION_NAME, "initialization_warehouse"},
	{"refresh_mode", OPTION_TEXT, "refresh_mode"},
	{"initialize", OPTION_TEXT, "initialize"},
	{"immutable where|frozen where|backfill from|refresh using|start at|clone", OPTION_REFUSED},
	{NULL},
};

/* Turn SCHEDULER = DISABLE into the target lag "manual".  Returns whether the options have a target lag. */
static bool
resolve_lag(List **options)
{
	ScriptOption *scheduler = sf_options_take(options, "scheduler");
	ScriptOption *lag = sf_options_take(options, "target_lag");
	bool is_disabled = scheduler != NULL && pg_strcasecmp(scheduler->text, "disable") == 0;

	if (scheduler != NULL && !is_disabled && pg_strcasecmp(scheduler->text, "enable") != 0)
		sf_error(scheduler->token, ERRCODE_INVALID_PARAMETER_VALUE,
				 psprintf("invalid value \"%s\" for option SCHEDULER", scheduler->text), "Use ENABLE or DISABLE.");
	if (scheduler != NULL && is_disabled == (lag != NULL))
		sf_error(scheduler->token, ERRCODE_INVALID_PARAMETER_VALUE,
				 is_disabled ? "SCHEDULER = DISABLE excludes TARGET_LAG" : "SCHEDULER = ENABLE needs a TARGET_LAG", NULL);
	if (lag == NULL && !is_disabled)
		return false;
	sf_options_add(options, "target_lag", lag != NULL ? lag->sql : "'manual'");
	return true;
}

static void
resolve_refresh_mode(List **options)
{
	ScriptOption *mode = sf_options_take(options, "refresh_mode");

	if (mode == NULL)
		return;
	if (pg_strcasecmp(mode->text, "custom_incremental") == 0)
		sf_refuse(mode->token, "REFRESH_MODE = CUSTOM_INCREMENTAL", "Use a stream and a task.");
	sf_options_add(options, "refresh_mode", pg_strcasecmp(mode->text, "adaptive") == 0 ? "'auto'" : mode->sql);
}

static const char *
create_with_default_lag(ScriptCommand *command, const char *lag)
{
	ScriptScope *scope = command->scope;
	TokenSpan *rest = &command->rest;
	ObjectName name = command_name(command);
	TokenSpan columns = span_at(*rest, "(") ? span_expect_parentheses(rest) : (TokenSpan){0};
	List *options = sf_options_read(scope, rest, table_options);
	StringInfoData comments;
	const char *query;

	span_expect(rest, "as");
	if (!resolve_lag(&options))
	{
		if (lag == NULL)
			sf_error(name.token, ERRCODE_INVALID_OBJECT_DEFINITION, "a dynamic table needs a TARGET_LAG, or SCHEDULER = DISABLE", NULL);
		sf_options_add(&options, "target_lag", lag);
	}
	resolve_refresh_mode(&options);
	sf_options_assume_warehouses(options);
	if (!query_starts(*rest))
		sf_expected(*rest, "a query");

	initStringInfo(&comments);
	query = query_translate(scope, *rest);
	if (columns.first != NULL)
		query = column_list_query(scope, columns, query, name, &comments);
	planned_add(scope, name, sql_check_syntax(query));
	return psprintf("%s%s",
					command_call(scope, psprintf("dynamic_tables.create_dynamic_table(%s%s%s, query => %s)", name_literal(name),
												 sf_options_arguments(options), sf_options_creation(command),
												 sql_dollar_quoted(psprintf("\n%s\n", query)))),
					comments.data);
}

const char *
sf_create_dynamic_table(ScriptCommand *command)
{
	return create_with_default_lag(command, NULL);
}

/* Only Snowflake has CREATE OR REPLACE MATERIALIZED VIEW, and there such a view is kept fresh. */
const char *
sf_replace_materialized_view(ScriptCommand *command)
{
	sf_report(NOTICE, command->kind, "the materialized view becomes a dynamic table with a target lag of 1 minute", NULL);
	return create_with_default_lag(command, "'1 minute'");
}

static const char *
call_on(ScriptCommand *command, const char *function, ObjectName name)
{
	return command_call(command->scope, psprintf("dynamic_tables.%s(%s)", function, name_literal(name)));
}

static const char *
set_options(ScriptCommand *command, ObjectName name, List *options)
{
	const char *object = psprintf("MATERIALIZED VIEW %s", name_sql(name));
	ScriptOption *comment = sf_options_take(&options, "comment");
	ScriptOption *initialize = sf_options_take(&options, "initialize");
	StringInfoData out;

	if (initialize != NULL)
		sf_refuse(initialize->token, "changing INITIALIZE", NULL);
	(void) resolve_lag(&options);
	resolve_refresh_mode(&options);
	initStringInfo(&out);
	if (options != NIL)
		appendStringInfoString(&out, command_call(command->scope, psprintf("dynamic_tables.alter_dynamic_table(%s%s)",
																		   name_literal(name), sf_options_arguments(options))));
	if (comment != NULL)
		sql_add_item(&out, ";\n", command_comment(object, comment->sql));
	return out.data;
}

static const char *
unset_options(ObjectName name, List *options)
{
	const char *object = psprintf("MATERIALIZED VIEW %s", name_sql(name));
	StringInfoData out;
	ListCell *cell;

	initStringInfo(&out);
	foreach(cell, options)
	{
		const ScriptOption *option = lfirst(cell);

		if (strcmp(option->argument, "comment") == 0)
			sql_add_item(&out, ";\n", command_comment(object, "NULL"));
		else if (strcmp(option->argument, "initialization_warehouse") == 0)
			sql_add_item(&out, ";\n", psprintf("ALTER %s RESET (dynamic_tables.initialization_warehouse)", object));
		else
			sf_refuse(option->token, psprintf("UNSET %s", sf_keywords(span_of(option->token), 1)), NULL);
	}
	return out.data;
}

static const char *
refresh(ScriptCommand *command, ObjectName first)
{
	StringInfoData out;

	initStringInfo(&out);
	for (ObjectName name = first;; name = command_name(command))
	{
		if (command->scope->block != NULL)
			sql_add_item(&out, ";\n", call_on(command, "refresh", name));
		else
			sql_add_item(&out, out.len > 0 ? "\nUNION ALL " : "",
						 psprintf("SELECT name, refresh_action, rows_inserted, rows_deleted FROM dynamic_tables.refresh(%s)",
								  name_literal(name)));
		if (!span_accept(&command->rest, ","))
			break;
	}
	span_expect(&command->rest, "refresh");
	if (span_at(command->rest, "copy session"))
		sf_ignore(command->rest.first, "COPY SESSION", "A refresh always runs in the session that asks for it.");
	(void) span_accept(&command->rest, "copy session");
	return out.data;
}

static const char *
rename_table(ScriptCommand *command, ObjectName name)
{
	ObjectName new = command_name(command);
	const char *rename = psprintf("ALTER MATERIALIZED VIEW %s RENAME TO %s", name_sql(name), sql_name(new.name));

	if (strcmp(name.name, new.name) == 0 && new.schema != NULL)
		return psprintf("ALTER MATERIALIZED VIEW %s SET SCHEMA %s", name_sql(name), sql_name(new.schema));
	if (new.schema == NULL)
		return rename;
	name.name = new.name;
	return psprintf("%s;\nALTER MATERIALIZED VIEW %s SET SCHEMA %s", rename, name_sql(name), sql_name(new.schema));
}

static const char *
alter_action(ScriptCommand *command, ObjectName name)
{
	TokenSpan *rest = &command->rest;
	TokenSpan action = *rest;
	const char *comment = column_comment_action(rest, name);

	if (comment != NULL)
		return comment;
	if (span_at(*rest, ",|refresh"))
		return refresh(command, name);
	if (span_accept(rest, "suspend recluster|resume recluster|drop clustering key"))
	{
		sf_ignore(action.first, sf_keywords(action, 3), NULL);
		return "";
	}
	if (span_accept(rest, "suspend|resume"))
		return call_on(command, action.first->value, name);
	if (span_accept(rest, "rename to"))
		return rename_table(command, name);
	if (span_at(*rest, "cluster by") || span_accept(rest, "set"))
		return set_options(command, name, sf_options_read(command->scope, rest, table_options));
	if (!span_accept(rest, "unset"))
		sf_refuse(action.first, psprintf("ALTER DYNAMIC TABLE ... %s", sf_keywords(action, 2)), NULL);
	return unset_options(name, sf_options_read_unset(span_until(rest, ";"), table_options));
}

const char *
sf_alter_dynamic_table(ScriptCommand *command)
{
	ObjectName name = command_name(command);
	const char *sql;

	command_prepare_if(command);
	sql = alter_action(command, name);
	span_expect_end(command->rest);
	return command_if(command, psprintf("to_regclass(%s) IS NOT NULL", name_literal(name)), sql);
}

const char *
sf_drop_dynamic_table(ScriptCommand *command)
{
	ObjectName name = command_dropped_name(command);
	bool cascades = span_accept(&command->rest, "cascade");

	(void) span_accept(&command->rest, "restrict");
	span_expect_end(command->rest);
	return command_call(command->scope, psprintf("dynamic_tables.drop_dynamic_table(%s%s%s)", name_literal(name),
												 cascades ? ", cascade => true" : "", command->if_exists ? ", if_exists => true" : ""));
}
