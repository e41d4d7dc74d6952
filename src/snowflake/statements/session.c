/*
 * session.c
 *	  USE, session variables and transactions; and the databases, schemas and
 *	  roles that a script sets up.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "snowflake/statements/command.h"

#define DATABASE_HINT "Everything goes into the current database, and the first part of a three-part name is left out."

#define SYSTEM_ROLES "accountadmin|sysadmin|securityadmin|useradmin|orgadmin"
#define GRANTED_IN_SNOWFLAKE_ALONE "account|warehouse|database|task|integration|stage|file format|pipe|future|all dynamic tables|" \
								   "all streams|all tasks|all views|all schemas|resource monitor"

/* Put a schema first on the search path.  "public" stays on the path, as it does in Snowflake. */
static const char *
use_schema(ScriptCommand *command, const char *name)
{
	ScriptSession *session = command->scope->statement->session;

	if (command->scope->block == NULL)
		session->schema = MemoryContextStrdup(session->memory, name);
	return command_call(command->scope, psprintf(SF "use_schema(%s)", sql_literal(name)));
}

/* Note the database's name, which only the monitoring functions report. */
static const char *
use_database(ObjectName name)
{
	return psprintf("SET snowflake.database = %s", sql_literal(name.name));
}

const char *
sf_use_object(ScriptCommand *command)
{
	TokenSpan *rest = &command->rest;
	bool is_schema = span_accept(rest, "schema");
	ObjectName name;

	if (span_at(*rest, "role|secondary roles"))
		return command_ignore(command, 2, "The script runs with the rights of the session.");
	if (span_at(*rest, "warehouse"))
		return command_ignore(command, 2, "Statements run in the session.");
	(void) span_accept(rest, "database");
	name = command_name(command);
	span_expect_end(*rest);
	if (name.schema != NULL)
		return psprintf("%s;\n%s", use_database((ObjectName){.name = name.schema}), use_schema(command, name.name));
	if (is_schema)
		return use_schema(command, name.name);
	sf_report(NOTICE, name.token, psprintf("database \"%s\" stands for the current one", name.name), DATABASE_HINT);
	return use_database(name);
}

const char *
sf_create_database(ScriptCommand *command)
{
	ObjectName name = command_name(command);

	if (span_at(command->rest, "clone|from"))
		sf_refuse(command->rest.first, psprintf("CREATE DATABASE ... %s", sf_keywords(command->rest, 1)), NULL);
	sf_report(NOTICE, command->whole.first,
			  psprintf("CREATE DATABASE is ignored: database \"%s\" stands for the current one, which is left as it is", name.name),
			  DATABASE_HINT);
	return use_database(name);
}

const char *
sf_drop_database(ScriptCommand *command)
{
	sf_report(WARNING, command->whole.first, "DROP DATABASE is ignored, and the script's objects remain", "Drop their schemas.");
	return "";
}

const char *
sf_create_schema(ScriptCommand *command)
{
	const char *drop = "";
	const char *comment = "";
	const char *create;
	List *options;
	ObjectName name;

	if (span_has(command->rest, "authorization|create"))
		return sf_pass_through(command);
	name = command_name(command);
	if (span_at(command->rest, "clone"))
		sf_refuse(command->rest.first, "CREATE SCHEMA ... CLONE", NULL);
	options = sf_options_read(command->scope, &command->rest, NULL);
	span_expect_end(command->rest);
	if (options != NIL)
		comment = psprintf(", %s", ((ScriptOption *) linitial(options))->sql);
	if (command->or_replace)
		drop = psprintf("%s;\n", command_call(command->scope, psprintf(SF "drop_schema(%s, true)", sql_literal(name.name))));
	create = psprintf(SF "create_schema(%s%s%s)", sql_literal(name.name), comment,
					  command->if_exists || command->or_replace || command->or_alter ? ", if_not_exists => true" : "");
	return psprintf("%s%s;\n%s", drop, command_call(command->scope, create), use_schema(command, name.name));
}

/* In Snowflake, CASCADE is the default.  Here that holds only for a schema that a script created. */
const char *
sf_drop_schema(ScriptCommand *command)
{
	ObjectName name = command_name(command);
	bool cascades;

	if (span_at(command->rest, ","))
		return sf_pass_through(command);
	if (span_accept(&command->rest, "restrict"))
		return psprintf("DROP SCHEMA %s%s", command->if_exists ? "IF EXISTS " : "", sql_name(name.name));
	cascades = span_accept(&command->rest, "cascade");
	span_expect_end(command->rest);
	return command_call(command->scope, psprintf(SF "drop_schema(%s, %s%s)", sql_literal(name.name),
												 command->if_exists ? "true" : "false", cascades ? ", cascade => true" : ""));
}

const char *
sf_alter_container(ScriptCommand *command)
{
	(void) command_name(command);
	if (!span_at(command->rest, "set data_retention_time_in_days|set max_data_extension_time_in_days|set log_level|set trace_level|set tag"))
		return sf_pass_through(command);
	command->rest.first++;
	if (sf_options_read(command->scope, &command->rest, NULL) != NIL)
		sf_refuse(command->kind, "option COMMENT", "Use COMMENT ON.");
	span_expect_end(command->rest);
	return "";
}

const char *
sf_create_role(ScriptCommand *command)
{
	ObjectName name = command_name(command);

	command->if_exists |= command->or_replace;
	if (span_at(command->rest, "comment"))
		sf_ignore(command->rest.first, "option COMMENT", NULL);
	else if (!span_is_empty(command->rest) && !command->if_exists)
		return sf_pass_through(command);
	else
		span_expect_end(command->rest);
	command_prepare_if(command);
	return command_if(command, psprintf("to_regrole(%s) IS NULL", name_literal(name)), psprintf("CREATE ROLE %s", name_sql(name)));
}

/* Is a GRANT or REVOKE Snowflake's, although it leaves out the word ROLE before the grantee? */
static bool
is_snowflake_grant(TokenSpan privileges, TokenSpan object)
{
	if (span_accept(&object, "database"))
		return span_length(object) == 1 && !OidIsValid(get_database_oid(object.first->value, true));

	/* PostgreSQL may have a table or role of any of these names. */
	if (span_at(object, "account"))
		return span_length(privileges) > 1 && span_at(privileges, "execute|create|manage|monitor|apply|import");
	if (span_is_empty(object))
		return span_length(privileges) == 2 && span_at(privileges, "role");
	return span_length(object) > 1 && span_at(object, "warehouse|task|future|dynamic table|stream") && token_is_name(object.first + 1);
}

/*
 * A GRANT that cannot be translated is ignored, as granting too little is harmless.  Such a REVOKE
 * is refused.
 */
const char *
sf_grant_privileges(ScriptCommand *command)
{
	TokenSpan rest = command->rest;
	TokenSpan privileges = span_until(&rest, "on|to|from");
	TokenSpan object = span_accept(&rest, "on") ? span_until(&rest, "to|from") : (TokenSpan){rest.first, rest.first};
	const Token *preposition = rest.first;
	bool is_schema = span_at(object, "schema");
	const char *kind = is_schema ? "SCHEMA" : "TABLE";
	ObjectName name;

	if (!span_accept(&rest, "to role|from role|to user|to database role|to share") &&
		!(is_snowflake_grant(privileges, object) && span_accept(&rest, "to|from")))
		return sf_pass_through(command);
	if (span_is_empty(rest))
		return sf_pass_through(command);
	if (!token_is(preposition + 1, "user|database|share") && !span_at(rest, SYSTEM_ROLES) && !span_at(object, GRANTED_IN_SNOWFLAKE_ALONE) &&
		!span_has(privileges, "ownership|operate|monitor|create|role"))
	{
		/* In Snowflake, SELECT on a stream allows consuming it too. */
		bool consumes = span_at(object, "stream") && span_length(privileges) == 1 && span_at(privileges, "select");
		const char *granted = consumes ? "SELECT, DELETE" : sql_verbatim(privileges);

		if (span_accept(&object, "all tables in schema"))
			kind = "ALL TABLES IN SCHEMA";
		if (kind[0] == 'A' || span_accept(&object, "schema|table|dynamic table|view|stream"))
		{
			name = name_read(command->scope, &object);
			span_expect_end(object);
			if (kind[0] != 'T' && strcmp(name.name, "public") == 0 && span_at(command->whole, "grant"))
				return command_ignore(command, 1, "Schema public is shared with others.  Use PostgreSQL's GRANT, without the word ROLE.");
			return psprintf("%s %s ON %s %s %s %s", sql_token(command->whole.first), granted, kind,
							kind[0] == 'T' ? name_sql(name) : sql_name(name.name), sql_token(preposition), sql_verbatim(rest));
		}
	}
	if (span_at(command->whole, "revoke"))
		sf_refuse(command->whole.first, "this kind of REVOKE", "Use PostgreSQL's.");
	sf_ignore(command->whole.first, "this GRANT", "Use PostgreSQL's if other roles need access.");
	return "";
}

/*
 * Only harmless parameters are ignored.  Most of an account's parameters, such as its time zone,
 * would change results.
 */
const char *
sf_alter_account(ScriptCommand *command)
{
	if (!span_at(command->rest, "set cortex_enabled_cross_region|set event_table|set log_level|set trace_level") || span_has(command->rest, ","))
		sf_refuse(command->whole.first, command->keywords, NULL);
	return command_ignore(command, 4, NULL);
}

const char *
sf_alter_user(ScriptCommand *command)
{
	TokenSpan rest = command->rest;

	(void) span_until(&rest, "set");
	if (span_accept(&rest, "set") && span_at(rest, "default_role|default_warehouse|default_namespace") && span_length(rest) == 3)
		return command_ignore(command, 2, "The script runs with the settings of the session.");
	return sf_pass_through(command);
}

const char *
sf_alter_session(ScriptCommand *command)
{
	static const OptionSpec parameters[] = {
		{"timezone", OPTION_TEXT, "timezone"},
		{"use_cached_result|timestamp_output_format|date_output_format|timestamp_ntz_output_format", OPTION_IGNORED},
		{"comment", OPTION_REFUSED},
		{NULL},
	};
	List *options;

	if (span_accept(&command->rest, "unset"))
		return sf_options_read_unset(command->rest, parameters) != NIL ? "RESET TimeZone" : "";
	span_expect(&command->rest, "set");
	options = sf_options_read(command->scope, &command->rest, parameters);
	span_expect_end(command->rest);
	return options != NIL ? psprintf("SET TimeZone = %s", ((ScriptOption *) linitial(options))->sql) : "";
}

static void
evaluate(const char *query, void *argument)
{
	ScriptVariable *variable = argument;
	MemoryContext caller = CurrentMemoryContext;
	const char *value;

	SPI_connect();
	if (SPI_execute(query, false, 1) != SPI_OK_SELECT || SPI_processed != 1 || SPI_tuptable->tupdesc->natts != 1)
		ereport(ERROR, (errcode(ERRCODE_CARDINALITY_VIOLATION), errmsg("a session variable takes one value")));
	value = SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1);
	variable->text = value != NULL ? MemoryContextStrdup(caller, value) : NULL;
	variable->sql = MemoryContextStrdup(caller, psprintf("%s::%s", value != NULL ? sql_literal(value) : "NULL",
														 sql_plain(format_type_be(SPI_gettypeid(SPI_tuptable->tupdesc, 1)))));
	SPI_finish();
}

/* Set a session variable.  Its value is written into the translation of each statement that names it. */
static void
define_variable(ScriptScope *scope, const Token *name, TokenSpan span)
{
	ScriptSession *session = scope->statement->session;
	SqlFragment value = expression_translate(scope, span);
	ScriptVariable new = {.sql = sql_plain(sql_unmarked(expression_operand(&value)))};
	ScriptVariable *variable = variable_find(session->variables, name->value);
	MemoryContext caller;

	if (span_is_empty(span))
		sf_expected(span, "a value");
	if (span_length(span) == 1 && (value.kind == VALUE_STRING || value.kind == VALUE_NUMBER))
		new.text = span.first->value;
	else if (scope->statement->mode != SCRIPT_TRANSLATED)
		sql_run_located(sql_at(name, psprintf("SELECT %s", value.sql)), evaluate, &new);
	else
		sf_report(NOTICE, name, psprintf("the expression of variable \"%s\" is written out wherever it is used", name->value), NULL);

	caller = MemoryContextSwitchTo(session->memory);
	if (variable == NULL)
	{
		variable = palloc(sizeof(ScriptVariable));
		session->variables = lappend(session->variables, variable);
	}
	*variable = (ScriptVariable){VARIABLE_VALUE, pstrdup(name->value), pstrdup(new.sql), new.text != NULL ? pstrdup(new.text) : NULL};
	MemoryContextSwitchTo(caller);
}

/* SET and UNSET.  A SET of one of PostgreSQL's settings passes through. */
const char *
sf_set_variable(ScriptCommand *command)
{
	ScriptSession *session = command->scope->statement->session;
	TokenSpan *rest = &command->rest;
	const Token *name;

	if (span_at(command->whole, "unset"))
	{
		session->variables = list_delete_ptr(session->variables, variable_find(session->variables, span_expect_name(rest)->value));
		span_expect_end(*rest);
		return "";
	}
	if (span_at(*rest, "("))
		sf_refuse(rest->first, "setting several variables at once", NULL);
	if (span_length(*rest) < 2 || !token_is(rest->first + 1, "=") || GetConfigOption(rest->first->value, true, false) != NULL)
		return sf_pass_through(command);
	if (command->scope->block != NULL)
		sf_refuse(command->whole.first, "setting a session variable in a block", "Use LET.");
	name = span_expect_name(rest);
	define_variable(command->scope, name, (TokenSpan){name + 2, rest->end});
	return "";
}

/* A block and execute() are each one transaction already. */
const char *
sf_control_transaction(ScriptCommand *command)
{
	const ScriptBlock *block = command->scope->block;
	bool rolls_back = span_at(command->whole, "rollback|abort");

	if (block == NULL && command->scope->statement->mode != SCRIPT_ONE_TRANSACTION)
		return span_has(command->rest, "name") ? "BEGIN" : sf_pass_through(command);
	if (rolls_back && block == NULL)
		sf_refuse(command->whole.first, "ROLLBACK inside execute()", "Use dtctl run, which commits each statement.");
	if (rolls_back && !block->in_handler)
		sf_refuse(command->whole.first, "ROLLBACK in a block, outside an exception handler,", "Raise an exception.");
	if (span_has(command->rest, "isolation|read|prepared"))
		sf_refuse(command->whole.first, "a transaction mode inside execute() or a block", NULL);
	return command_ignore(command, 1, block != NULL ? "A block is one transaction, and an exception undoes the block that catches it." : "All of execute() is one transaction.");
}
