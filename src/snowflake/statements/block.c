/*
 * block.c
 *	  Translate Snowflake Scripting into PL/pgSQL.
 *
 * Inside SQL, Snowflake tells the variable :id from the column id by its colon.  So the PL/pgSQL
 * variable is named ":id", which no column is.  A variable that is declared with no type becomes a
 * record of one field, which takes the type of its first value.
 */
#include "postgres.h"

#include "snowflake/statements/command.h"

#define FIRST_EXCEPTION 20000
#define LIST_ENDS "end|exception|else|elseif|elsif|when|until"

static const char *statement_list(ScriptScope *scope, TokenSpan *span);

ScriptScope *
block_open(ScriptScope *outer)
{
	ScriptScope *scope = scope_open(outer);

	scope->block = palloc0(sizeof(ScriptBlock));
	if (outer->block != NULL)
		*scope->block = (ScriptBlock){.outer = outer->block,
									  .result = outer->block->result,
									  .after_result = outer->block->after_result,
									  .result_type = outer->block->result_type,
									  .in_handler = outer->block->in_handler,
									  .counts_rows = outer->block->counts_rows};
	initStringInfo(&scope->block->declarations);
	return scope;
}

static ScriptVariable *
add_variable(ScriptScope *scope, VariableKind kind, const char *name, const char *sql)
{
	ScriptVariable *variable = palloc(sizeof(ScriptVariable));

	*variable = (ScriptVariable){kind, name, sql};
	scope->block->variables = lappend(scope->block->variables, variable);
	return variable;
}

static char *
variable_name(const char *name)
{
	return sql_name(psprintf(":%.62s", name));
}

ScriptVariable *
block_declare(ScriptScope *scope, const char *name, const char *definition)
{
	appendStringInfo(&scope->block->declarations, "  %s %s;\n", variable_name(name), definition);
	return add_variable(scope, VARIABLE_VALUE, name, variable_name(name));
}

/* Outside SQL statements, variables need no colon. */
static SqlFragment
script_expression(ScriptScope *outer, TokenSpan span)
{
	ScriptScope *scope = scope_open(outer);

	if (span_is_empty(span))
		sf_expected(span, "an expression");
	scope->bare_variables = true;
	return expression_translate(scope, span);
}

static const char *
condition_until(ScriptScope *scope, TokenSpan *span, const char *pattern)
{
	return convert_expr(scope, script_expression(scope, span_until(span, pattern)), 'b').sql;
}

static const char *
assignment(ScriptScope *scope, const ScriptVariable *variable, TokenSpan value)
{
	SqlFragment expr = script_expression(scope, value);

	if (variable->text != NULL && expr.kind == VALUE_VARIANT)
		expr = type_cast(scope, expr, type_named(variable->text));
	return psprintf("%s := %s", variable->sql, expr.sql);
}

/* A cursor or result set stands for its query, which runs where a loop names it. */
static void
declare_query(ScriptScope *scope, const Token *name, TokenSpan query)
{
	const ScriptVariable *other = span_length(query) == 1 ? scope_block_variable(scope, query.first->value) : NULL;

	if (other == NULL && !query_starts(query))
		sf_refuse(name, "a cursor or RESULTSET that is not declared with a plain query", NULL);
	(void) add_variable(scope, VARIABLE_QUERY, name->value, other != NULL ? other->sql : query_translate(scope, query));
}

/* The exception -20001 has the SQLSTATE SF001. */
static void
declare_exception(ScriptScope *scope, const Token *name, TokenSpan span)
{
	ScriptVariable *variable = add_variable(scope, VARIABLE_EXCEPTION, name->value, "'SFSF0'");

	variable->text = name->source;
	if (span_at(span, "("))
	{
		TokenSpan arguments = span_expect_parentheses(&span);
		long number = span_accept(&arguments, "-") ? strtol(span_next(&arguments)->value, NULL, 10) : 0;

		if (number <= FIRST_EXCEPTION || number >= FIRST_EXCEPTION + 1000)
			sf_error(name, ERRCODE_INVALID_PARAMETER_VALUE, "the number of an exception must be from -20999 to -20001", NULL);
		span_expect(&arguments, ",");
		variable->sql = psprintf("'SF%03ld'", number - FIRST_EXCEPTION);
		variable->text = span_expect_string(&arguments)->value;
	}
	span_expect_end(span);
}

/*
 * Declare a variable, in DECLARE or after LET.  Returns the statement that gives it its first
 * value, or "".
 */
static const char *
declaration(ScriptScope *scope, TokenSpan span)
{
	const Token *name = span_expect_name(&span);
	ScriptVariable *variable = variable_find(scope->block->variables, name->value);
	const char *value;

	if (span_accept(&span, "cursor for|resultset default|resultset :=|resultset"))
		declare_query(scope, name, span);
	else if (span_accept(&span, "exception"))
		declare_exception(scope, name, span);
	else if (span_accept(&span, "default|:="))
	{
		value = script_expression(scope, span).sql;
		if (variable == NULL)
			block_declare(scope, name->value, "record")->sql = psprintf("%s.value", variable_name(name->value));
		else if (variable->text != NULL)
			return assignment(scope, variable, span);
		return psprintf("SELECT %s AS value INTO %s", value, variable_name(name->value));
	}
	else
	{
		const char *type = type_read(&span).sql;

		if (variable == NULL)
		{
			variable = block_declare(scope, name->value, type);
			variable->text = sql_unmarked(type);
		}
		if (span_accept(&span, "default|:="))
			return assignment(scope, variable, span);
		span_expect_end(span);
	}
	return "";
}

static const char *
handler_conditions(ScriptScope *scope, TokenSpan names)
{
	StringInfoData out;

	initStringInfo(&out);
	do
	{
		const Token *name = span_expect_name(&names);
		const ScriptVariable *variable = scope_block_variable(scope, name->value);

		if (variable != NULL && variable->kind == VARIABLE_EXCEPTION)
			sql_add_item(&out, " OR ", psprintf("SQLSTATE %s", variable->sql));
		else if (token_is(name, "sqlstate"))
			sql_add_item(&out, " OR ", psprintf("SQLSTATE %s", sql_token(span_expect_string(&names))));
		else if (token_is(name, "expression_error"))
			sql_add_item(&out, " OR ", "data_exception");
		else
			sql_add_item(&out, " OR ", token_is(name, "other|statement_error") ? "OTHERS" : sql_token(name));
	} while (span_accept(&names, "or"));
	if (span_at(names, "continue"))
		sf_refuse(names.first, "a CONTINUE handler", NULL);
	(void) span_accept(&names, "exit");
	span_expect_end(names);
	return out.data;
}

static const char *
handlers(ScriptScope *scope, TokenSpan *span)
{
	StringInfoData out;

	scope->block->in_handler = true;
	(void) add_variable(scope, VARIABLE_VALUE, "sqlerrm", "SQLERRM");
	(void) add_variable(scope, VARIABLE_VALUE, "sqlstate", "SQLSTATE");
	(void) add_variable(scope, VARIABLE_VALUE, "sqlcode", SF "sqlcode(SQLSTATE)");
	initStringInfo(&out);
	appendStringInfoString(&out, "EXCEPTION\n");
	while (span_accept(span, "when"))
	{
		appendStringInfo(&out, "WHEN %s THEN\n", handler_conditions(scope, span_until(span, "then")));
		span_expect(span, "then");
		appendStringInfoString(&out, statement_list(scope, span));
	}
	return out.data;
}

static const char *
assemble_block(const ScriptScope *scope, const char *body)
{
	const StringInfoData *declarations = &scope->block->declarations;

	return psprintf("%s%sBEGIN\n%sEND", declarations->len > 0 ? "DECLARE\n" : "", declarations->data, body);
}

/* Translate from DECLARE or BEGIN to END, in a scope that is the block's own. */
static const char *
read_block(ScriptScope *scope, TokenSpan *span)
{
	StringInfoData body;

	initStringInfo(&body);
	if (span_accept(span, "declare"))
		while (!span_at(*span, "begin"))
		{
			const char *start = declaration(scope, span_until(span, ";"));

			span_expect(span, ";");
			if (*start != '\0')
				appendStringInfo(&body, "  %s;\n", start);
		}
	span_expect(span, "begin");
	appendStringInfoString(&body, statement_list(scope, span));
	if (span_accept(span, "exception"))
		appendStringInfoString(&body, handlers(scope, span));
	span_expect(span, "end");
	return assemble_block(scope, body.data);
}

static const char *
if_statement(ScriptScope *scope, TokenSpan *span)
{
	StringInfoData out;

	initStringInfo(&out);
	while (span_accept(span, out.len == 0 ? "if" : "elseif|elsif"))
	{
		appendStringInfo(&out, "%s %s THEN\n", out.len == 0 ? "IF" : "  ELSIF", condition_until(scope, span, "then"));
		span_expect(span, "then");
		appendStringInfoString(&out, statement_list(scope, span));
	}
	if (span_accept(span, "else"))
		appendStringInfo(&out, "  ELSE\n%s", statement_list(scope, span));
	span_expect(span, "end if");
	return psprintf("%s  END IF", out.data);
}

/* With no ELSE, PL/pgSQL would raise an error where Snowflake does nothing. */
static const char *
case_statement(ScriptScope *scope, TokenSpan *span)
{
	StringInfoData out;

	span->first++;
	initStringInfo(&out);
	appendStringInfo(&out, "CASE %s\n", span_at(*span, "when") ? "" : script_expression(scope, span_until(span, "when")).sql);
	while (span_accept(span, "when"))
	{
		appendStringInfo(&out, "  WHEN %s THEN\n", script_expression(scope, span_until(span, "then")).sql);
		span_expect(span, "then");
		appendStringInfoString(&out, statement_list(scope, span));
	}
	appendStringInfo(&out, "  ELSE\n%s", span_accept(span, "else") ? statement_list(scope, span) : "");
	span_expect(span, "end case|end");
	return psprintf("%s  END CASE", out.data);
}

static const char *
loop_body(ScriptScope *scope, TokenSpan *span, const char *head)
{
	const char *body;

	span_expect(span, "do|loop");
	body = statement_list(scope, span);
	span_expect(span, "end for|end while|end loop");
	return psprintf("%sLOOP\n%s  END LOOP", head, body);
}

static const char *
for_statement(ScriptScope *outer, TokenSpan *span)
{
	ScriptScope *scope = block_open(outer);
	const Token *name = span_expect_name(span);
	const ScriptVariable *cursor;
	const char *source;
	TokenSpan range;

	span_expect(span, "in");
	range = span_until(span, "do|loop");
	cursor = span_length(range) == 1 ? scope_block_variable(scope, range.first->value) : NULL;
	if ((cursor != NULL && cursor->kind == VARIABLE_QUERY) || query_starts(range))
		source = cursor != NULL ? scope_repeat(scope, name, cursor->sql) : query_translate(scope, range);
	else
	{
		bool is_reversed = span_accept(&range, "reverse");
		const char *low = script_expression(scope, span_until(&range, "to")).sql;
		const char *high;

		span_expect(&range, "to");
		high = script_expression(scope, range).sql;
		source = is_reversed ? psprintf("REVERSE %s .. %s", high, low) : psprintf("%s .. %s", low, high);
	}
	source = psprintf("FOR %s IN %s ", block_declare(scope, name->value, "record")->sql, source);
	return assemble_block(scope, psprintf("  %s;\n", loop_body(scope, span, source)));
}

static const char *
loop_statement(ScriptScope *scope, TokenSpan *span)
{
	const char *body;

	if (span_accept(span, "while"))
		return loop_body(scope, span, psprintf("WHILE %s ", condition_until(scope, span, "do|loop")));
	if (!span_accept(span, "repeat"))
		return loop_body(scope, span, "");
	body = statement_list(scope, span);
	span_expect(span, "until");
	body = psprintf("LOOP\n%s  EXIT WHEN %s;\n  END LOOP", body, condition_until(scope, span, "end repeat"));
	span_expect(span, "end repeat");
	return body;
}

static const char *
return_statement(ScriptScope *scope, TokenSpan span)
{
	const ScriptBlock *block = scope->block;
	SqlFragment value;

	if (span_is_empty(span))
		return "RETURN";
	if (span_at(span, "table ("))
		sf_refuse(span.first, "RETURN TABLE", NULL);
	value = script_expression(scope, span);
	if (block->result == NULL)
		return psprintf("PERFORM %s;\n  RETURN", value.sql);
	return psprintf("%s(%s)%s;\n  RETURN", block->result, type_cast(scope, value, type_named(strcmp(block->result_type, "jsonb") == 0 ? "variant" : block->result_type)).sql,
					block->after_result);
}

static const char *
raise_statement(ScriptScope *scope, TokenSpan span)
{
	const ScriptVariable *variable = span_length(span) == 1 ? scope_block_variable(scope, span.first->value) : NULL;

	if (span_is_empty(span))
		return "RAISE";
	if (variable == NULL || variable->kind != VARIABLE_EXCEPTION)
		return psprintf("RAISE %s", script_expression(scope, span).sql);
	return psprintf("RAISE SQLSTATE %s USING MESSAGE = %s", variable->sql, sql_literal(variable->text));
}

static const char *
sql_statement(ScriptScope *scope, TokenSpan span)
{
	ScriptBlock *block = scope->block;
	const char *sql;

	block->into = NULL;
	sql = command_translate(scope, span);
	if (query_starts(span))
		(void) sql_check_syntax(sql);
	if (block->into != NULL)
		return psprintf("%s\n  INTO %s", sql, block->into);
	if (span_at(span, "select|(|show|describe|desc") || (span_at(span, "with") && !span_has(span, "insert|update|delete|merge")))
		return *sql != '\0' ? psprintf("PERFORM * FROM (%s) AS discarded", sql) : "";
	if (block->counts_rows && span_at(span, "insert|update|delete|merge"))
		return psprintf("%s;\n  GET DIAGNOSTICS %s = ROW_COUNT", sql, variable_name("sqlrowcount"));
	return sql;
}

static const char *
simple_statement(ScriptScope *scope, TokenSpan span)
{
	const ScriptVariable *variable;

	if (span_accept(&span, "let"))
		return declaration(scope, span);
	if (span_accept(&span, "return"))
		return return_statement(scope, span);
	if (span_accept(&span, "raise"))
		return raise_statement(scope, span);
	if (span_length(span) == 1 && span_at(span, "null|continue|iterate|break|exit"))
		return span_at(span, "null") ? "NULL" : (span_at(span, "break|exit") ? "EXIT" : "CONTINUE");
	if (span_at(span, "open|fetch|close|async|await"))
		sf_refuse(span.first, sf_keywords(span, 1), span_at(span, "async|await") ? NULL : "Read the cursor with FOR.");
	if (span_accept(&span, "perform") || span_at(span, "system$set_return_value (|system$wait ("))
		return psprintf("PERFORM %s", script_expression(scope, span).sql);
	if (span_length(span) < 2 || !token_is(span.first + 1, ":="))
		return sql_statement(scope, span);

	variable = scope_block_variable(scope, span.first->value);
	if (variable == NULL || variable->kind != VARIABLE_VALUE)
		sf_error(span.first, ERRCODE_UNDEFINED_OBJECT, psprintf("\"%s\" is not a variable with a value", span.first->source), NULL);
	return assignment(scope, variable, (TokenSpan){span.first + 2, span.end});
}

static const char *
next_statement(ScriptScope *scope, TokenSpan *span)
{
	if (split_at_block(*span))
		return read_block(block_open(scope), span);
	if (span_at(*span, "if"))
		return if_statement(scope, span);
	if (span_at(*span, "case"))
		return case_statement(scope, span);
	if (span_accept(span, "for"))
		return for_statement(scope, span);
	if (span_at(*span, "while|loop|repeat"))
		return loop_statement(scope, span);
	return simple_statement(scope, span_until(span, ";"));
}

static const char *
statement_list(ScriptScope *scope, TokenSpan *span)
{
	StringInfoData out;

	scope_descend(scope, span->first);
	initStringInfo(&out);
	while (!span_is_empty(*span) && !span_at(*span, LIST_ENDS))
	{
		const Token *first = span->first;
		const char *sql = span_at(*span, ";") ? "" : next_statement(scope, span);

		if (*sql != '\0')
			appendStringInfo(&out, "  %s;\n", sql_at(first, sql));
		if (!span_is_empty(*span))
			span_expect(span, ";");
	}
	scope_ascend(scope);
	return out.data;
}

const char *
block_translate(ScriptScope *scope, TokenSpan span)
{
	const char *sql;

	for (const Token *token = span.first; token < span.end && !scope->block->counts_rows; token++)
		if (token->kind == TOKEN_WORD && strcmp(token->value, "sqlrowcount") == 0)
		{
			scope->block->counts_rows = true;
			(void) block_declare(scope, "sqlrowcount", "bigint");
		}
	sql = split_at_block(span) ? read_block(scope, &span) : assemble_block(scope, statement_list(scope, &span));
	span_expect_end(span);
	return sql;
}
