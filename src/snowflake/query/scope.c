/*
 * scope.c
 *	  Scopes, their variables, and the limits on a statement's translation.
 */
#include "postgres.h"

#include "snowflake/query/scope.h"

#define MAX_EXPANSION_MB 128

ScriptScope *
scope_open(ScriptScope *outer)
{
	ScriptScope *scope = palloc0(sizeof(ScriptScope));

	scope->statement = outer->statement;
	scope->block = outer->block;
	scope->has_parameters = outer->has_parameters;
	scope->outer = outer;
	return scope;
}

void
scope_descend(ScriptScope *scope, const Token *token)
{
	sf_check_nesting(token, ++scope->statement->depth);
}

void
scope_ascend(ScriptScope *scope)
{
	Assert(scope->statement->depth > 0);
	scope->statement->depth--;
}

const char *
scope_repeat(ScriptScope *scope, const Token *token, const char *sql)
{
	scope->statement->expansion += strlen(sql);
	if (scope->statement->expansion > MAX_EXPANSION_MB * 1024L * 1024L)
		sf_error(token, ERRCODE_PROGRAM_LIMIT_EXCEEDED,
				 psprintf("the translation of the statement exceeds the limit of %d MB", MAX_EXPANSION_MB), NULL);
	return sql;
}

ScriptVariable *
variable_find(List *variables, const char *name)
{
	for (int i = list_length(variables) - 1; i >= 0; i--)
		if (strcmp(((ScriptVariable *) list_nth(variables, i))->name, name) == 0)
			return list_nth(variables, i);
	return NULL;
}

ScriptVariable *
scope_block_variable(const ScriptScope *scope, const char *name)
{
	ScriptVariable *variable = NULL;

	for (const ScriptBlock *block = scope->block; block != NULL && variable == NULL; block = block->outer)
		variable = variable_find(block->variables, name);
	return variable;
}

ScriptVariable *
scope_session_variable(const ScriptScope *scope, const Token *token)
{
	ScriptVariable *variable = variable_find(scope->statement->session->variables, token->value);

	if (variable == NULL)
		sf_error(token, ERRCODE_UNDEFINED_OBJECT, psprintf("session variable \"%s\" does not exist", token->source), NULL);
	return variable;
}
