/*
 * routine.c
 *	  Procedures, functions, anonymous blocks and their calls.
 *
 * A PostgreSQL procedure returns nothing, so the result is a last parameter,
 * INOUT and with a default, that has the procedure's name as in Snowflake.
 */
#include "postgres.h"

#include "snowflake/statements/command.h"

#define BLOCK_RESULT "'snowflake.block_result'"

typedef struct RoutineDefinition
{
	ScriptScope *scope;
	ObjectName name;
	StringInfoData parameters;
	StringInfoData types;
	const char *result_type;
	const char *volatility;
	const char *strictness;
	const Token *comment;
	bool runs_as_owner;
	bool runs_as_caller;
	TokenSpan body;
} RoutineDefinition;

/* Translate the list of parameters.  In a procedure's block, each is declared as an alias ":name". */
static void
read_parameters(RoutineDefinition *routine, TokenSpan list)
{
	initStringInfo(&routine->parameters);
	initStringInfo(&routine->types);
	for (int number = 1; !span_is_empty(list); number++)
	{
		TokenSpan item = span_next_item(&list);
		const Token *name = span_expect_name(&item);
		const char *type;

		if (span_at(item, "out|output"))
			sf_refuse(item.first, "an OUT parameter", NULL);
		(void) span_accept(&item, "in|input");
		type = type_read(&item).sql;
		sql_add_item(&routine->types, ", ", type);
		sql_add_item(&routine->parameters, ", ", psprintf("%s %s", sql_name(name->value), type));
		sql_add_item(&routine->parameters, " ", expression_sql(routine->scope, item));
		if (routine->scope->block != NULL)
			block_declare(routine->scope, name->value, psprintf("ALIAS FOR $%d", number))->text = sql_unmarked(type);
	}
}

static void
read_property(RoutineDefinition *routine, TokenSpan *span)
{
	TokenSpan start = *span;

	if (span_accept(span, "returns null on null input|strict"))
		routine->strictness = " STRICT";
	else if (span_at(*span, "returns table"))
		sf_refuse(span->first, "RETURNS TABLE", NULL);
	else if (span_accept(span, "returns"))
		routine->result_type = sql_unmarked(type_read(span).sql);
	else if (span_accept(span, "immutable"))
		routine->volatility = " IMMUTABLE";
	else if (span_accept(span, "execute as owner"))
		routine->runs_as_owner = true;
	else if (span_accept(span, "execute as caller"))
		routine->runs_as_caller = true;
	else if (span_accept(span, "comment ="))
		routine->comment = span_expect_string(span);
	else if (span_accept(span, "copy grants|memoizable|not null"))
		sf_ignore(start.first, sf_keywords((TokenSpan){start.first, span->first}, 2), NULL);
	else if (!span_accept(span, "language sql|called on null input|volatile|null"))
		sf_refuse(start.first, sf_keywords(start, span_at(start, "language") ? 2 : 1), NULL);
}

static RoutineDefinition
read_routine(ScriptCommand *command, ScriptScope *scope)
{
	RoutineDefinition routine = {.scope = scope, .name = command_name(command), .volatility = "", .strictness = ""};
	TokenSpan *rest = &command->rest;

	if (command->if_exists || command->is_temporary || command->or_alter)
		sf_refuse(command->kind, psprintf("IF NOT EXISTS, TEMPORARY or OR ALTER for a %s", command->kind->value), "Use OR REPLACE.");
	read_parameters(&routine, span_expect_parentheses(rest));
	while (!span_is_empty(*rest) && !span_at(*rest, "as"))
		read_property(&routine, rest);
	span_expect(rest, "as");
	if (routine.result_type == NULL)
		sf_expected(*rest, "RETURNS before the body");
	routine.body = *rest;
	if (span_at_kind(*rest, TOKEN_STRING))
	{
		routine.body = split_string(span_next(rest));
		span_expect_end(*rest);
		command_warn_of_updates(routine.body);
	}
	return routine;
}

static const char *
with_comment(const RoutineDefinition *routine, const char *kind, const char *sql)
{
	if (routine->comment == NULL)
		return sql;
	return psprintf("%s;\n%s", sql, command_comment(psprintf("%s %s(%s)", kind, name_sql(routine->name), routine->types.data), sql_token(routine->comment)));
}

const char *
sf_create_procedure(ScriptCommand *command)
{
	RoutineDefinition routine;
	ScriptBlock *block;
	const char *name;
	const char *signature;
	const char *sql;

	if (!span_has(command->rest, "returns"))
		return sf_pass_through(command);
	routine = read_routine(command, block_open(command->scope));
	if (*routine.strictness != '\0')
		sf_refuse(command->kind, "RETURNS NULL ON NULL INPUT for a procedure", NULL);
	name = name_sql(routine.name);
	block = routine.scope->block;
	*block = (ScriptBlock){.variables = block->variables, .declarations = block->declarations, .after_result = "", .result = psprintf("%s := ", sql_name(routine.name.name)), .result_type = routine.result_type};
	sql_add_item(&routine.types, ", ", sql_plain(routine.result_type));
	sql_add_item(&routine.parameters, ", ", psprintf("INOUT %s %s DEFAULT NULL", sql_name(routine.name.name), sql_plain(routine.result_type)));

	sql = psprintf("\n#variable_conflict use_column\n%s\n", block_translate(routine.scope, routine.body));
	sql = psprintf("CREATE %sPROCEDURE %s(%s)\nLANGUAGE plpgsql%s%s AS %s", command->or_replace ? "OR REPLACE " : "", name,
				   routine.parameters.data, routine.runs_as_owner ? " SECURITY DEFINER" : "",
				   routine.runs_as_caller ? "" : " SET search_path FROM CURRENT", sql_dollar_quoted(sql));

	signature = sql_literal(sql_unmarked(psprintf("%s(%s)", name, routine.types.data)));
	if (command->or_replace)
		sql = psprintf("%s;\n%s", sql, command_call(command->scope, psprintf(SF "drop_replaced_procedures(%s::text::regprocedure)", signature)));

	/* In Snowflake, no other role may call a procedure until that is granted. */
	if (routine.runs_as_owner)
		sql = psprintf("%s;\n%s", sql, command_call(command->scope, psprintf(SF "secure_procedure(%s::text::regprocedure)", signature)));
	return with_comment(&routine, "PROCEDURE", sql);
}

/*
 * Is this CREATE FUNCTION in Snowflake's dialect?  That may leave out LANGUAGE, and may have an
 * expression as its body where PostgreSQL has statements.
 */
static bool
is_snowflake_function(TokenSpan span)
{
	TokenSpan body = span;

	if (span_has(span, "language javascript|language python|language java|language scala"))
		return true;
	(void) span_until(&body, "as");
	if (span_length(body) != 2 || body.first[1].kind != TOKEN_STRING)
		return false;
	if (!span_has(span, "language"))
		return true;
	for (const Token *token = span.first; token < body.first; token++)
		if (token_is(token, "number|string|variant|object|timestamp_ntz|timestamp_ltz|timestamp_tz") && token_is(token + 1, "(|)|,|language"))
			return span_has(span, "language sql");
	return span_has(span, "language sql") && !span_at(split_string(body.first + 1), "select|with|values|insert|update|delete|merge|table");
}

const char *
sf_create_function(ScriptCommand *command)
{
	RoutineDefinition routine;
	const char *value;

	if (!is_snowflake_function(command->rest))
		return sf_pass_through(command);
	routine = read_routine(command, command->scope);
	routine.scope->has_parameters = true;
	value = query_starts(routine.body) ? query_translate(routine.scope, routine.body) : expression_sql(routine.scope, routine.body);
	return with_comment(&routine, "FUNCTION",
						psprintf("CREATE %sFUNCTION %s(%s) RETURNS %s%s%s\nRETURN (%s)", command->or_replace ? "OR REPLACE " : "",
								 name_sql(routine.name), routine.parameters.data, sql_plain(routine.result_type), routine.volatility,
								 routine.strictness, value));
}

const char *
sf_drop_routine(ScriptCommand *command)
{
	const char *head = sql_verbatim((TokenSpan){command->whole.first, command->rest.first});
	ObjectName name = command_dropped_name(command);
	StringInfoData types;
	TokenSpan list;

	if (!span_at(command->rest, "(") || span_length(command->rest) != command->rest.first->extent + 1)
		return sf_pass_through(command);
	initStringInfo(&types);
	for (list = span_expect_parentheses(&command->rest); !span_is_empty(list);)
	{
		TokenSpan item = span_next_item(&list);

		sql_add_item(&types, ", ", type_read(&item).sql);
		if (!span_is_empty(item))
			return sf_pass_through(command);
	}
	if (token_is(command->kind, "function"))
		return psprintf("%s %s(%s)", head, name_sql(name), types.data);
	return command_call(command->scope, psprintf(SF "drop_procedure(%s, %s, %s)", name_literal(name),
												 sql_literal(sql_unmarked(types.data)), command->if_exists ? "true" : "false"));
}

/* In PL/pgSQL a plain CALL would need a variable for the INOUT result, so the call is made with EXECUTE. */
static const char *
call_in_block(ScriptScope *scope, ObjectName name, TokenSpan arguments, TokenSpan into)
{
	StringInfoData list;
	StringInfoData values;
	int count = 0;

	initStringInfo(&list);
	initStringInfo(&values);
	scope->bare_variables = true;
	while (!span_is_empty(arguments))
	{
		TokenSpan item = span_next_item(&arguments);
		TokenSpan label = {item.first, item.first + (span_length(item) > 2 && token_is(item.first + 1, "=>") ? 2 : 0)};
		SqlFragment value = expression_translate(scope, (TokenSpan){label.end, item.end});

		if (value.kind < VALUE_STRING)
			sql_add_item(&values, ", ", value.sql);
		sql_add_item(&list, ", ", psprintf("%s%s", sql_verbatim(label), value.kind < VALUE_STRING ? psprintf(" $%d", ++count) : value.sql));
	}
	return psprintf("EXECUTE %s%s%s%s%s", sql_dollar_quoted(psprintf("CALL %s(%s)", name_sql(name), list.data)),
					span_is_empty(into) ? "" : " INTO ", expression_sql(scope, into), count > 0 ? " USING " : "", values.data);
}

const char *
sf_call_procedure(ScriptCommand *command)
{
	TokenSpan *rest = &command->rest;
	TokenSpan arguments;
	ObjectName name;

	if (span_at_kind(*rest, TOKEN_WORD) && strncmp(rest->first->value, "system$", strlen("system$")) == 0)
	{
		command->scope->bare_variables = true;
		return psprintf("%s %s", command->scope->block != NULL ? "PERFORM" : "SELECT", expression_sql(command->scope, *rest));
	}
	name = command_name(command);
	arguments = span_expect_parentheses(rest);
	if (command->scope->block != NULL && (span_is_empty(*rest) || span_accept(rest, "into")))
		return call_in_block(command->scope, name, arguments, *rest);
	span_expect_end(*rest);
	return psprintf("CALL %s(%s)", name_sql(name), expression_sql(command->scope, arguments));
}

/* DO returns nothing, so the value of RETURN goes by way of a setting. */
const char *
sf_anonymous_block(ScriptCommand *command)
{
	ScriptScope *scope = block_open(command->scope);
	const char *sql;

	if (span_at(command->whole, "declare") && !span_has(command->whole, "begin"))
		return sf_pass_through(command);
	scope->block->result = "PERFORM set_config(" BLOCK_RESULT ", ";
	scope->block->after_result = ", false)";
	scope->block->result_type = "text";
	sql = psprintf("DO %s", sql_dollar_quoted(psprintf("\n%s\n", block_translate(scope, command->whole))));
	scope->statement->shows_rows = true;
	if (!span_has(command->whole, "return"))
		return sql;
	return psprintf("SET snowflake.block_result = '';\n%s;\nSELECT nullif(current_setting(" BLOCK_RESULT "), '') AS \"anonymous block\"", sql);
}

const char *
sf_execute_immediate(ScriptCommand *command)
{
	ScriptScope *scope = command->scope;
	TokenSpan text = span_until(&command->rest, "using");
	Token string = *text.first;
	const char *sql;
	TokenSpan statement;

	if (!span_is_empty(command->rest) || span_at(text, "from"))
		sf_refuse(command->whole.first, span_at(text, "from") ? "EXECUTE IMMEDIATE FROM" : "EXECUTE IMMEDIATE ... USING", NULL);
	if (span_length(text) == 1 && string.kind == TOKEN_VARIABLE && scope_session_variable(scope, &string)->text != NULL)
		string = (Token){TOKEN_STRING, .line = string.line, .column = string.column, .source = "'",
						 .value = scope_session_variable(scope, &string)->text};
	if (scope->block != NULL || span_length(text) != 1 || string.kind != TOKEN_STRING)
	{
		scope->bare_variables = true;
		return command_call(scope, psprintf("dynamic_tables.execute(%s)", expression_sql(scope, text)));
	}

	statement = split_string(&string);
	if (span_is_empty(statement) || (span_has(statement, ";") && !split_at_block(statement) && !span_at(statement, "create|alter")))
		sf_expected(statement, "one statement or block");
	command_warn_of_updates(statement);
	scope_descend(scope, text.first);
	sql = command_translate(scope, statement);
	scope_ascend(scope);
	return sql;
}
