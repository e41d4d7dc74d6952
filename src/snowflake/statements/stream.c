/*
 * stream.c
 *	  CREATE, ALTER and DROP STREAM.
 */
#include "postgres.h"

#include "snowflake/statements/command.h"

static const OptionSpec stream_options[] = {
	{"on dynamic table|on table|on view", OPTION_NAME, "source"},
	{"append_only", OPTION_BOOLEAN, "append_only"},
	{"insert_only", OPTION_BOOLEAN, "insert_only"},
	{"show_initial_rows", OPTION_BOOLEAN, "show_initial_rows"},
	{"collapse_updates", OPTION_BOOLEAN, "collapse_updates"},
	{"every_change", OPTION_BOOLEAN, "every_change"},
	{"retention", OPTION_TEXT, "retention"},
	{"on stage|on external table|on event table|clone", OPTION_REFUSED},
	{NULL},
};

const char *
sf_create_stream(ScriptCommand *command)
{
	ObjectName name = command_name(command);
	List *options = sf_options_read(command->scope, &command->rest, stream_options);
	ScriptOption *source = sf_options_take(&options, "source");

	span_expect_end(command->rest);
	if (command->or_alter)
		sf_refuse(command->whole.first, "CREATE OR ALTER STREAM", "OR REPLACE discards the pending changes.");
	if (source == NULL)
		sf_expected(command->rest, "ON TABLE, ON VIEW or ON DYNAMIC TABLE");
	planned_add(command->scope, name,
				psprintf("SELECT *, '' AS metadata$action, true AS metadata$isupdate, '' AS metadata$row_id FROM %s", name_sql(source->name)));
	return command_call(command->scope, psprintf("dynamic_tables.create_stream(%s, %s%s%s)", name_literal(name), source->sql,
												 sf_options_arguments(options), sf_options_creation(command)));
}

const char *
sf_alter_stream(ScriptCommand *command)
{
	ObjectName name = command_name(command);
	List *options;
	ScriptOption *comment;

	command_prepare_if(command);
	if (span_accept(&command->rest, "unset"))
		options = sf_options_read_unset(span_until(&command->rest, ";"), stream_options);
	else
	{
		span_expect(&command->rest, "set");
		options = sf_options_read(command->scope, &command->rest, stream_options);
	}
	span_expect_end(command->rest);
	comment = sf_options_take(&options, "comment");
	if (options != NIL)
	{
		const Token *token = ((ScriptOption *) linitial(options))->token;

		sf_refuse(token, psprintf("changing %s of a stream", sf_keywords(span_of(token), 1)), "Use CREATE OR REPLACE STREAM.");
	}
	if (comment == NULL)
		return "";
	return command_if(command, psprintf("to_regclass(%s) IS NOT NULL", name_literal(name)),
					  command_comment(psprintf("VIEW %s", name_sql(name)), comment->sql != NULL ? comment->sql : "NULL"));
}

const char *
sf_drop_stream(ScriptCommand *command)
{
	ObjectName name = command_dropped_name(command);

	span_expect_end(command->rest);
	return command_call(command->scope, psprintf("dynamic_tables.drop_stream(%s%s)", name_literal(name),
												 command->if_exists ? ", if_exists => true" : ""));
}
