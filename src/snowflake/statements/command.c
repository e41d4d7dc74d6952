/*
 * command.c
 *	  Find the translator of a statement, and what the translators share.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"

#include "snowflake/statements/command.h"

#define LOADING_HINT "Load files with dtctl ingest or PostgreSQL's COPY."

typedef struct CommandSpec
{
	const char *verb;
	const char *kind;	   /* of object; NULL for any, or none */
	Translator *translate; /* NULL to refuse it */
	const char *hint;
} CommandSpec;

static Translator sf_query;
static Translator sf_explain;
static Translator sf_comment;
static Translator sf_with_query;
static Translator sf_ignore_command;

/* The first row that fits a statement is used.  A statement that fits none passes through. */
static const CommandSpec commands[] = {
	{"select|with|values|insert|update|delete|merge|(", NULL, sf_query},
	{"create", "dynamic table", sf_create_dynamic_table},
	{"alter", "dynamic table", sf_alter_dynamic_table},
	{"drop", "dynamic table", sf_drop_dynamic_table},
	{"create", "stream", sf_create_stream},
	{"alter", "stream", sf_alter_stream},
	{"drop", "stream", sf_drop_stream},
	{"create", "task", sf_create_task},
	{"alter", "task", sf_alter_task},
	{"drop", "task", sf_drop_task},
	{"execute", "task", sf_execute_task},
	{"create", "warehouse", sf_create_warehouse},
	{"alter", "warehouse", sf_alter_warehouse},
	{"drop", "warehouse", sf_drop_warehouse},
	{"create", "table", sf_create_table},
	{"alter", "table", sf_alter_table},
	{"drop", "table|view|materialized view|sequence", sf_drop_relation},
	{"truncate", NULL, sf_truncate_table},
	{"create", "view", sf_create_view},
	{"alter", "view", sf_alter_view},
	{"create", "materialized view", sf_with_query},
	{"create", "sequence", sf_create_sequence},
	{"create", "procedure", sf_create_procedure},
	{"create", "function", sf_create_function},
	{"drop", "procedure|function", sf_drop_routine},
	{"call", NULL, sf_call_procedure},
	{"execute", "immediate", sf_execute_immediate},
	{"show", NULL, sf_show_objects},
	{"describe|desc", NULL, sf_describe_object},
	{"explain", NULL, sf_explain},
	{"comment", NULL, sf_comment},
	{"use", NULL, sf_use_object},
	{"set|unset", NULL, sf_set_variable},
	{"alter", "session", sf_alter_session},
	{"alter", "account", sf_alter_account},
	{"alter", "user", sf_alter_user},
	{"begin|start|commit|rollback|end|abort", NULL, sf_control_transaction},
	{"create", "schema", sf_create_schema},
	{"drop", "schema", sf_drop_schema},
	{"create", "database", sf_create_database},
	{"drop", "database", sf_drop_database},
	{"alter", "database|schema", sf_alter_container},
	{"create", "role", sf_create_role},
	{"grant|revoke", NULL, sf_grant_privileges},
	{"create|alter|drop", "resource monitor|tag|file format|storage integration|api integration", sf_ignore_command},
	{"drop", "stage|alert|streamlit|semantic view", sf_ignore_command},
	{"create|alter|drop", "stage|pipe|external table", NULL, LOADING_HINT},
	{"copy", "into", NULL, LOADING_HINT},
	{"put|get|list|remove", NULL, NULL, LOADING_HINT},
	{"create|alter|drop", "notification integration", NULL, "Use dynamic_tables.create_notification_integration()."},
	{"create|alter|drop", "alert", NULL, "Use a task."},
	{"create|alter|drop",
	 "dynamic iceberg table|iceberg table|hybrid table|event table|masking policy|row access policy|share|streamlit|"
	 "semantic view|cortex search service|network rule|secret|account"},
	{"undrop"},
};

const char *
command_call(ScriptScope *scope, const char *call)
{
	scope->statement->shows_rows = false;
	return psprintf("%s %s", scope->block != NULL ? "PERFORM" : "SELECT", call);
}

void
command_prepare_if(ScriptCommand *command)
{
	if (command->if_exists)
		command->scope = block_open(command->scope);
}

const char *
command_if(ScriptCommand *command, const char *condition, const char *sql)
{
	const char *skipping = sql_literal(psprintf("%s is skipped" SF_POSITION_FORMAT, command->keywords, command->whole.first->line,
												command->whole.first->column));

	if (!command->if_exists || *sql == '\0')
		return sql;
	sql = psprintf("IF %s THEN\n%s;\nELSE\nRAISE NOTICE %s;\nEND IF", condition, sql, skipping);
	if (command->scope->block->outer != NULL)
		return sql;
	return psprintf("DO %s", sql_dollar_quoted(psprintf("BEGIN\n%s;\nEND", sql)));
}

const char *
command_comment(const char *object, const char *comment)
{
	return psprintf("COMMENT ON %s IS %s", object, comment);
}

ObjectName
command_name(ScriptCommand *command)
{
	return name_read(command->scope, &command->rest);
}

char
command_relation_kind(ObjectName name)
{
	return get_rel_relkind(RangeVarGetRelid(makeRangeVar((char *) name.schema, (char *) name.name, -1), NoLock, true));
}

ObjectName
command_dropped_name(ScriptCommand *command)
{
	ObjectName name = command_name(command);

	if (name.schema == NULL && command_relation_kind((ObjectName){.schema = "pg_temp", .name = name.name}) == '\0')
		name.schema = command->scope->statement->session->schema;
	return name;
}

const char *
command_ignore(ScriptCommand *command, int words, const char *hint)
{
	sf_ignore(command->whole.first, sf_keywords(command->whole, words), hint);
	return "";
}

static const char *
sf_ignore_command(ScriptCommand *command)
{
	sf_ignore(command->whole.first, command->keywords, NULL);
	return "";
}

const char *
sf_pass_through(ScriptCommand *command)
{
	return sql_verbatim(command->whole);
}

static const char *
sf_query(ScriptCommand *command)
{
	return query_translate(command->scope, command->whole);
}

/* CREATE MATERIALIZED VIEW: the statement is PostgreSQL's, but its query may be Snowflake's. */
static const char *
sf_with_query(ScriptCommand *command)
{
	TokenSpan query = command->whole;
	TokenSpan head = span_until(&query, "as");
	TokenSpan body;

	if (command->or_replace)
		return sf_replace_materialized_view(command);
	span_expect(&query, "as");
	body = span_until(&query, "with data|with no data");
	return psprintf("%s AS %s%s%s", sql_verbatim(head), query_translate(command->scope, body),
					span_is_empty(query) ? "" : " ", sql_verbatim(query));
}

static const char *
sf_explain(ScriptCommand *command)
{
	TokenSpan query = command->whole;
	TokenSpan head = span_until(&query, "select|with|insert|update|delete|merge");

	if (span_is_empty(query) || span_has(head, "create"))
		return sf_pass_through(command);
	return psprintf("%s %s", sql_verbatim(head), query_translate(command->scope, query));
}

static const char *
sf_comment(ScriptCommand *command)
{
	TokenSpan *rest = &command->rest;
	const char *kind;
	ObjectName name;

	if (span_at(*rest, "on database|on warehouse|on task"))
		return command_ignore(command, 3, NULL);
	if (span_accept(rest, "on dynamic table"))
		kind = "MATERIALIZED VIEW";
	else if (span_accept(rest, "on stream|on view"))
		kind = "VIEW";
	else if (span_accept(rest, "on table"))
		kind = "TABLE";
	else if (span_length(*rest) > 4 && token_is(rest->first + 3, ".") && span_accept(rest, "on schema"))
		return psprintf("COMMENT ON SCHEMA %s", sql_verbatim((TokenSpan){rest->first + 2, rest->end}));
	else if (span_length(*rest) > 8 && token_is(rest->first + 7, ".") && span_accept(rest, "on column"))
		return psprintf("COMMENT ON COLUMN %s", sql_verbatim((TokenSpan){rest->first + 2, rest->end}));
	else
		return sf_pass_through(command);
	name = command_name(command);
	if (kind[0] == 'T' && command_relation_kind(name) == RELKIND_MATVIEW)
		kind = "MATERIALIZED VIEW";
	return psprintf("COMMENT ON %s %s %s", kind, name_sql(name), sql_verbatim(*rest));
}

static bool
is_update_string(const Token *token)
{
	return token->kind == TOKEN_STRING && pg_strcasecmp(token->value, "update") == 0;
}

/* Is METADATA$ACTION, at "token", compared with 'UPDATE'? */
static bool
is_tested_for_update(TokenSpan span, const Token *token)
{
	const Token *before = token - span.first >= 2 && token_is(token - 1, ".") ? token - 2 : token;
	TokenSpan after = {token + 1, span.end};

	if (before - span.first >= 2 && token_is(before - 1, "=|<>|!=") && is_update_string(before - 2))
		return true;
	if (span_accept(&after, "=|<>|!="))
		return is_update_string(after.first);
	if (span_accept(&after, "in|not in") && span_at(after, "("))
		after = span_inside(after.first);
	else if (before > span.first && token_is(before - 1, "case") && before[-1].extent > 0)
		after = span_inside(before - 1);
	else
		return false;
	for (; !span_is_empty(after); after.first++)
		if (is_update_string(after.first) && token_is(after.first - 1, "(|,|when"))
			return true;
	return false;
}

void
command_warn_of_updates(TokenSpan span)
{
	for (const Token *token = span.first; token < span.end; token++)
		if (token_is_name(token) && pg_strcasecmp(token->value, "metadata$action") == 0 && is_tested_for_update(span, token))
			sf_report(WARNING, token, "METADATA$ACTION is never 'UPDATE', here or in Snowflake, unless the stream has collapse_updates",
					  "An update is a DELETE and an INSERT with METADATA$ISUPDATE.  "
					  "For one UPDATE row, create the stream with COLLAPSE_UPDATES = TRUE.");
}

static void
read_modifiers(ScriptCommand *command)
{
	command->or_replace = span_accept(&command->rest, "or replace");
	command->or_alter = span_accept(&command->rest, "or alter");
	command->is_temporary = span_accept(&command->rest, "temporary|temp|volatile|local temporary|local temp|global temporary|global temp");
	if (span_at(command->rest, "transient|secure"))
	{
		if (span_at(command->rest, "transient"))
			sf_ignore(command->rest.first, "TRANSIENT", NULL);
		command->rest.first++;
	}
}

const char *
command_translate(ScriptScope *scope, TokenSpan span)
{
	ScriptCommand command = {.scope = scope_open(scope), .whole = span, .rest = span};
	const Token *verb = span.first;

	if (split_at_block(span))
		return sql_at(verb, sf_anonymous_block(&command));
	(void) span_next(&command.rest);
	if (token_is(verb, "create"))
		read_modifiers(&command);
	command.kind = command.rest.first;

	for (const CommandSpec *spec = commands; spec < commands + lengthof(commands); spec++)
	{
		const char *sql;

		if (!token_is(verb, spec->verb) || (spec->kind != NULL && !span_accept(&command.rest, spec->kind)))
			continue;
		command.keywords = sf_keywords(span, (int) (command.rest.first - verb));
		if (spec->translate == NULL)
			sf_refuse(verb, command.keywords, spec->hint);
		command.if_exists = spec->kind != NULL && span_accept(&command.rest, token_is(verb, "create") ? "if not exists" : "if exists");
		sql = spec->translate(&command);
		return *sql != '\0' ? sql_at(verb, sql) : "";
	}
	return sql_at(verb, sf_pass_through(&command));
}
