/*
 * table.c
 *	  Statements on tables, views and sequences, in either dialect.
 */
#include "postgres.h"

#include "catalog/pg_class.h"

#include "snowflake/statements/command.h"

/* What may follow the name or the columns in PostgreSQL alone. */
#define POSTGRES_CLAUSES "partition by|partition of|inherits|with (|using|on commit|tablespace|of|without oids"

static const char *
with_comment(const char *sql, List *options, const char *kind, ObjectName name)
{
	ScriptOption *comment = sf_options_take(&options, "comment");

	if (comment == NULL)
		return sql;
	return psprintf("%s;\n%s", sql, command_comment(psprintf("%s %s", kind, name_sql(name)), comment->sql));
}

/* Take the options that come before the columns, LIKE, CLONE, AS or a clause of PostgreSQL's. */
static List *
read_table_options(ScriptCommand *command)
{
	TokenSpan options = command->rest;

	while (!span_is_empty(command->rest) && !span_at(command->rest, "as|like|clone|" POSTGRES_CLAUSES) &&
		   !(span_at(command->rest, "(") && !token_is(command->rest.first - 1, "by|linear|tag|contact|=")))
		(void) span_next(&command->rest);
	options.end = command->rest.first;
	return sf_options_read(command->scope, &options, NULL);
}

static const char *
copy_of(ScriptCommand *command, ObjectName name)
{
	bool has_rows = token_is(span_next(&command->rest), "clone");
	const char *source = name_sql(command_name(command));
	const char *sql = psprintf(" (LIKE %s INCLUDING ALL%s)", source, has_rows ? " EXCLUDING IDENTITY" : "");

	planned_add(command->scope, name, psprintf("TABLE %s", source));
	if (has_rows && command->if_exists)
		return psprintf(" AS TABLE %s", source);
	return has_rows ? psprintf("%s;\nINSERT INTO %s TABLE %s", sql, name_sql(name), source) : sql;
}

static const char *
defined_columns(ScriptScope *scope, ObjectName name, TokenSpan columns, StringInfo comments)
{
	StringInfoData row;
	const char *sql;

	initStringInfo(&row);
	sql = column_definitions(scope, columns, name, comments, &row);
	planned_add(scope, name, span_has(columns, "like") ? NULL : psprintf("SELECT %s", row.data));
	return psprintf("%s%s", sql, sql_plain(columns.end->space));
}

/* What follows the name in PostgreSQL's CREATE TABLE. */
static const char *
table_definition(ScriptCommand *command, ObjectName name, List **options, StringInfo comments)
{
	TokenSpan *rest = &command->rest;
	TokenSpan columns = span_at(*rest, "(") ? span_expect_parentheses(rest) : (TokenSpan){0};
	const char *clauses;
	const char *query;
	TokenSpan body;

	if (span_at(*rest, "like|clone"))
	{
		clauses = copy_of(command, name);
		*options = list_concat(*options, sf_options_read(command->scope, rest, NULL));
		span_expect_end(*rest);
		return clauses;
	}
	*options = list_concat(*options, read_table_options(command));
	clauses = span_at(*rest, "as") || span_is_empty(*rest) ? "" : psprintf(" %s", sql_verbatim(span_until(rest, "as")));
	if (!span_accept(rest, "as"))
		return columns.first == NULL ? clauses : psprintf(" (%s)%s", defined_columns(command->scope, name, columns, comments), clauses);
	body = span_until(rest, "with data|with no data");
	query = query_translate(command->scope, body);
	if (columns.first != NULL)
		query = column_list_query(command->scope, columns, query, name, comments);
	planned_add(command->scope, name, query);
	return psprintf("%s AS\n%s%s%s", clauses, query, span_is_empty(*rest) ? "" : " ", sql_verbatim(*rest));
}

const char *
sf_create_table(ScriptCommand *command)
{
	ObjectName name = command_name(command);
	TokenSpan definition = command->rest;
	const char *create = psprintf("CREATE %sTABLE %s", command->is_temporary ? "TEMPORARY " : "", command->if_exists ? "IF NOT EXISTS " : "");
	List *options = read_table_options(command);
	StringInfoData comments;
	const char *drop;
	const char *sql;

	if (command->or_alter)
		sf_refuse(command->whole.first, "CREATE OR ALTER TABLE", "Use CREATE TABLE IF NOT EXISTS and ALTER TABLE.");
	if (command->or_replace && command->if_exists)
		sf_error(command->kind, ERRCODE_SYNTAX_ERROR, "OR REPLACE excludes IF NOT EXISTS", NULL);
	if (command->is_temporary && name.schema != NULL)
		sf_refuse(name.token, "a temporary table in a schema", "Leave the schema out, here and where the table is used.");
	initStringInfo(&comments);
	sql = table_definition(command, name, &options, &comments);
	if (!command->or_replace)
		return with_comment(psprintf("%s%s%s%s", create, name_sql(name), sql, comments.data), options, "TABLE", name);

	drop = command_call(command->scope, psprintf(SF "clear_table_name(%s%s)", name_literal(name), command->is_temporary ? ", true" : ""));
	(void) span_until(&definition, "as");
	if (span_mentions(definition, name.name))
	{
		/*
		 * The query may read the table that is being replaced, so create the new table under
		 * another name first.
		 */
		ObjectName new = {name.token, name.schema, psprintf("%.50s$new", name.name)};

		sql = psprintf("%s%s%s;\n%s;\nALTER TABLE %s RENAME TO %s", create, name_sql(new), sql, drop, name_sql(new), sql_name(name.name));
	}
	else
		sql = psprintf("%s;\n%s%s%s", drop, create, name_sql(name), sql);
	return with_comment(psprintf("%s%s", sql, comments.data), options, "TABLE", name);
}

static const char *
add_columns(ScriptCommand *command, ObjectName name, const char *alter)
{
	TokenSpan list = span_at(command->rest, "(") ? span_expect_parentheses(&command->rest) : command->rest;
	StringInfoData actions;
	StringInfoData row;
	StringInfoData comments;

	initStringInfo(&actions);
	initStringInfo(&row);
	appendStringInfoChar(&row, '*');
	initStringInfo(&comments);
	while (!span_is_empty(list))
	{
		TokenSpan item = span_next_item(&list);
		const char *condition;

		(void) span_accept(&item, "add");
		(void) span_accept(&item, "column");
		condition = span_accept(&item, "if not exists") ? "IF NOT EXISTS " : "";
		if (span_at(item, "alter|drop"))
			sql_add_item(&actions, ", ", sql_verbatim(item));
		else
			sql_add_item(&actions, ", ", psprintf("ADD %s%s", condition, column_definitions(command->scope, item, name, &comments, &row)));
	}
	planned_add(command->scope, name, psprintf("SELECT %s FROM %s", row.data, name_sql(name)));
	return psprintf("%s %s%s", alter, actions.data, comments.data);
}

/* Translate the options of ALTER ... SET.  All but the comment are ignored. */
static const char *
set_options(ScriptCommand *command, const char *kind, ObjectName name)
{
	const char *sql;

	(void) span_accept(&command->rest, "set");
	sql = with_comment("", sf_options_read(command->scope, &command->rest, NULL), kind, name);
	span_expect_end(command->rest);
	return sql + strspn(sql, ";\n");
}

const char *
sf_alter_table(ScriptCommand *command)
{
	TokenSpan *rest = &command->rest;
	const char *alter;
	const char *comment;
	ObjectName name;

	if (span_at(*rest, "only|all in"))
		return sf_pass_through(command);
	name = command_name(command);
	comment = column_comment_action(rest, name);
	if (comment != NULL)
		return comment;
	alter = psprintf("ALTER TABLE %s%s", command->if_exists ? "IF EXISTS " : "", name_sql(name));
	if (span_at(*rest, "swap with|add data metric|add search optimization|add row access"))
		sf_refuse(rest->first, psprintf("ALTER TABLE ... %s", sf_keywords(*rest, span_at(*rest, "swap") ? 2 : 3)), NULL);
	if (span_at(*rest, "cluster by|set tag") || (span_length(*rest) > 2 && span_at(*rest, "set") && token_is(rest->first + 2, "=")))
		return set_options(command, "TABLE", name);
	if (span_accept(rest, "add"))
		return add_columns(command, name, alter);
	planned_add(command->scope, name, NULL);
	if (span_at(*rest, "rename to") && span_length(*rest) > 3 && name.schema != NULL && span_accept(rest, "rename to"))
	{
		ObjectName new = command_name(command);

		span_expect_end(*rest);
		if (new.schema != NULL && strcmp(new.schema, name.schema) != 0)
			sf_refuse(new.token, "renaming a table into another schema", "Use ALTER TABLE ... SET SCHEMA.");
		return psprintf("%s RENAME TO %s", alter, sql_name(new.name));
	}
	if (span_at(*rest, "alter|modify") && span_has(*rest, "set data type") && span_accept(rest, "alter|modify"))
	{
		const char *column = sql_verbatim(span_until(rest, "set data type"));
		const char *type;

		span_expect(rest, "set data type");
		type = type_read(rest).sql;
		return psprintf("%s ALTER %s SET DATA TYPE %s %s", alter, column, type, sql_verbatim(*rest));
	}
	return psprintf("%s %s", alter, sql_verbatim(*rest));
}

static const char *
with_names(ScriptCommand *command, ObjectName (*read)(ScriptCommand *))
{
	const char *head = sql_verbatim((TokenSpan){command->whole.first, command->rest.first});
	StringInfoData names;

	initStringInfo(&names);
	do
		sql_add_item(&names, ", ", name_sql(read(command)));
	while (span_accept(&command->rest, ","));
	sql_add_item(&names, " ", sql_verbatim(command->rest));
	return psprintf("%s %s", head, names.data);
}

const char *
sf_drop_relation(ScriptCommand *command)
{
	const ScriptStatement *statement = command->scope->statement;
	const char *schema = statement->session->schema;
	ScriptCommand single = *command;
	ObjectName name = command_name(&single);

	if (!token_is(command->kind, "table") || !span_is_empty(single.rest) ||
		(statement->mode == SCRIPT_TRANSLATED && schema == NULL && command_relation_kind(name) != RELKIND_MATVIEW))
		return with_names(command, command_dropped_name);
	return command_call(command->scope, psprintf(SF "drop_table(%s, %s%s)", name_literal(name), command->if_exists ? "true" : "false",
												 name.schema == NULL && schema != NULL ? psprintf(", %s", sql_literal(schema)) : ""));
}

const char *
sf_truncate_table(ScriptCommand *command)
{
	ObjectName name;

	(void) span_accept(&command->rest, "table");
	if (span_at(command->rest, "only"))
		return sf_pass_through(command);
	if (!span_accept(&command->rest, "if exists"))
		return with_names(command, command->scope->block != NULL ? command_name : command_dropped_name);
	command->if_exists = true;
	command_prepare_if(command);
	name = command_dropped_name(command);
	span_expect_end(command->rest);
	return command_if(command, psprintf("to_regclass(%s) IS NOT NULL", name_literal(name)), psprintf("TRUNCATE %s", name_sql(name)));
}

const char *
sf_create_view(ScriptCommand *command)
{
	TokenSpan *rest = &command->rest;
	ObjectName name = command_name(command);
	ObjectName created = name;
	TokenSpan columns = span_at(*rest, "(") ? span_expect_parentheses(rest) : (TokenSpan){0};
	const char *parameters = token_is(command->kind - 1, "secure") ? " WITH (security_barrier)" : "";
	List *options = NIL;
	StringInfoData comments;
	const char *query;

	if (span_at(*rest, "with ("))
		parameters = psprintf(" %s", sql_verbatim(span_until(rest, "as")));
	else
		options = sf_options_read(command->scope, rest, NULL);
	span_expect(rest, "as");
	initStringInfo(&comments);
	query = query_translate(command->scope, span_until(rest, "with check option|with local check|with cascaded check"));
	if (columns.first != NULL)
		query = column_list_query(command->scope, columns, query, name, &comments);
	planned_add(command->scope, name, query);
	query = psprintf("CREATE %s%sVIEW %s%s AS\n%s%s%s%s", command->or_replace || command->or_alter ? "OR REPLACE " : "",
					 command->is_temporary ? "TEMPORARY " : "", name_sql(name), parameters, query,
					 span_is_empty(*rest) ? "" : " ", sql_verbatim(*rest), comments.data);
	if (name.schema == NULL && !command->is_temporary)
		created.schema = command->scope->statement->session->schema;
	if ((command->or_replace || command->or_alter) && !command->if_exists && !command->is_temporary && command_relation_kind(created) == RELKIND_VIEW)
		query = command_call(command->scope, psprintf(SF "replace_view(to_regclass(%s), %s)", name_literal(created), sql_dollar_quoted(query)));
	command_prepare_if(command);
	return command_if(command, psprintf("to_regclass(%s) IS NULL", name_literal(created)), with_comment(query, options, "VIEW", name));
}

const char *
sf_alter_view(ScriptCommand *command)
{
	ObjectName name = command_name(command);

	if (span_length(command->rest) < 3 || !span_at(command->rest, "set") || !token_is(command->rest.first + 2, "="))
		return sf_pass_through(command);
	return set_options(command, "VIEW", name);
}

const char *
sf_create_sequence(ScriptCommand *command)
{
	TokenSpan *rest = &command->rest;
	ObjectName name = command_name(command);
	StringInfoData out;

	initStringInfo(&out);
	if (name.schema == NULL && !command->is_temporary)
		name.schema = command->scope->statement->session->schema;
	if (command->or_replace)
		appendStringInfo(&out, "DROP SEQUENCE IF EXISTS %s;\n", name_sql(name));
	appendStringInfo(&out, "CREATE %sSEQUENCE %s%s", command->is_temporary ? "TEMPORARY " : "",
					 command->if_exists ? "IF NOT EXISTS " : "", name_sql(name));
	(void) span_accept(rest, "with");
	while (!span_is_empty(*rest) && !span_at(*rest, "comment"))
		if (!span_accept(rest, "=|order|noorder"))
			sql_add(&out, " ", sql_verbatim(span_of(span_next(rest))));
	return with_comment(out.data, sf_options_read(command->scope, rest, NULL), "SEQUENCE", name);
}
