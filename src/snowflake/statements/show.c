/*
 * show.c
 *	  SHOW and DESCRIBE.
 */
#include "postgres.h"

#include "snowflake/statements/command.h"

/* A kind of object that SHOW lists. */
typedef struct ShowableKind
{
	const char *plural;
	const char *singular; /* NULL if DESCRIBE lists its columns instead */
	const char *view;
	bool has_schema;
} ShowableKind;

static const ShowableKind showable_kinds[] = {
	{"dynamic tables", NULL, SF "show_dynamic_tables", true},
	{"streams", "stream", SF "show_streams", true},
	{"tasks", "task", SF "show_tasks", true},
	{"warehouses", "warehouse", SF "show_warehouses"},
	{"tables", NULL, SF "show_tables", true},
	{"views", NULL, SF "show_views", true},
	{"schemas", NULL, SF "show_schemas"},
};

static const char *
shown_name(const char *name)
{
	return psprintf(SF "name(%s)", sql_literal(name));
}

/* Take what follows IN, and return its condition or "".  There is only one account and one database. */
static const char *
container_condition(ScriptCommand *command, const ShowableKind *showable)
{
	TokenSpan *rest = &command->rest;
	bool is_schema = !span_accept(rest, "account|database");

	(void) span_accept(rest, "schema");
	if (!span_at_name(*rest) || span_at(*rest, "starts with|limit"))
		return is_schema && showable->has_schema ? "schema_name = " SF "name(current_schema())" : "";
	if (is_schema && showable->has_schema)
		return psprintf("schema_name = %s", shown_name(command_name(command).name));
	(void) command_name(command);
	return "";
}

static const char *
show_kind(ScriptCommand *command, const ShowableKind *showable)
{
	TokenSpan *rest = &command->rest;
	const char *limit = "";
	StringInfoData conditions;

	initStringInfo(&conditions);
	if (span_accept(rest, "like"))
		sql_add_item(&conditions, " AND ", psprintf("name ILIKE %s", sql_token(span_expect_string(rest))));
	if (span_accept(rest, "in"))
		sql_add_item(&conditions, " AND ", container_condition(command, showable));
	if (span_accept(rest, "starts with"))
		sql_add_item(&conditions, " AND ", psprintf("starts_with(name, %s)", sql_token(span_expect_string(rest))));
	if (strcmp(showable->plural, "tasks") == 0 && span_accept(rest, "root only"))
		sql_add_item(&conditions, " AND ", "predecessors = '[]'");
	if (span_accept(rest, "limit"))
		limit = psprintf(" LIMIT %s", sql_token(span_next(rest)));
	if (span_accept(rest, "from"))
		sql_add_item(&conditions, " AND ", psprintf("name > %s", sql_token(span_expect_string(rest))));
	span_expect_end(*rest);
	return psprintf("SELECT * FROM %s%s%s ORDER BY %sname%s", showable->view, conditions.len > 0 ? " WHERE " : "",
					conditions.data, showable->has_schema ? "schema_name, " : "", limit);
}

/* SHOW ... ->> SELECT ... FROM $1 */
static const char *
show_into_query(ScriptCommand *command)
{
	TokenSpan query = command->rest;
	const char *shown;

	command->rest = span_until(&query, "->>");
	span_expect(&query, "->>");
	shown = sf_show_objects(command);
	if (*shown == '\0' || !query_starts(query))
		sf_refuse(query.first - 1, "this use of ->>", NULL);
	command->scope->with = psprintf("WITH \"$1\" AS (%s)", shown);
	return psprintf("%s SELECT * FROM (%s) AS piped", command->scope->with, query_translate(command->scope, query));
}

const char *
sf_show_objects(ScriptCommand *command)
{
	TokenSpan *rest = &command->rest;

	if (span_has(*rest, "->>"))
		return show_into_query(command);
	(void) span_accept(rest, "terse");
	for (size_t i = 0; i < lengthof(showable_kinds); i++)
		if (span_accept(rest, showable_kinds[i].plural))
			return show_kind(command, &showable_kinds[i]);
	if (span_at(*rest, "databases|grants|future grants|roles|users|parameters|procedures|functions|user functions|stages|pipes|"
					   "file formats|integrations|sequences|objects|columns|variables|materialized views|resource monitors"))
		return command_ignore(command, 2, "Use PostgreSQL's catalogs, or the commands of psql.");
	return sf_pass_through(command);
}

static const char *
describe_showable(ScriptCommand *command, const ShowableKind *showable)
{
	ObjectName name = command_name(command);

	span_expect_end(command->rest);
	return psprintf("SELECT shown.* FROM " SF "require(%s, %s) AS wanted LEFT JOIN %s AS shown ON id = wanted",
					sql_literal(showable->singular), name_literal(name), showable->view);
}

const char *
sf_describe_object(ScriptCommand *command)
{
	ObjectName name;

	for (size_t i = 0; i < lengthof(showable_kinds); i++)
		if (showable_kinds[i].singular != NULL && span_accept(&command->rest, showable_kinds[i].singular))
			return describe_showable(command, &showable_kinds[i]);
	if (!span_accept(&command->rest, "dynamic table|table|view|materialized view") && span_length(command->rest) > 1 &&
		!token_is(command->rest.first + 1, "."))
		sf_refuse(command->whole.first, sf_keywords(command->whole, 2), NULL);
	name = command_name(command);
	span_expect_end(command->rest);
	return psprintf("SELECT * FROM " SF "describe(%s)", name_literal(name));
}
