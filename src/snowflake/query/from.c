/*
 * from.c
 *	  Translate the items and joins of a FROM clause.
 */
#include "postgres.h"

#include "snowflake/query/query.h"

#define JOIN_WORDS "join|inner join|cross join|natural|left join|left outer|right join|right outer|full join|full outer"
#define UNSUPPORTED_SUFFIXES "at (|before (|changes (|pivot (|unpivot|match_recognize|asof join"
#define SAMPLE "sample (|sample row (|sample bernoulli (|sample system (|sample block ("

typedef struct TableFunction
{
	const char *name;
	const char *function;
	const char *view; /* for the name without a call, or NULL */
} TableFunction;

/* Snowflake's functions and views in INFORMATION_SCHEMA or ACCOUNT_USAGE, and ours for them. */
static const TableFunction monitoring_functions[] = {
	{"dynamic_table_refresh_history", SF "refresh_history", SF "refreshes"},
	{"dynamic_table_graph_history", SF "graph_history"},
	{"dynamic_tables", SF "dynamic_tables", SF "dynamic_table_states"},
	{"task_history", SF "task_history", SF "task_runs"},
	{"current_task_graphs", SF "current_task_graphs"},
	{"complete_task_graphs", SF "complete_task_graphs"},
	{"task_dependents", SF "task_dependents"},
};

typedef struct FromItem
{
	const char *sql;
	const char *default_alias; /* or NULL if it needs none */
	bool is_flatten;
} FromItem;

const char *
from_alias(TokenSpan *span)
{
	bool has_as = span_accept(span, "as");
	const char *alias;

	if (span_at(*span, UNSUPPORTED_SUFFIXES) && !has_as)
		sf_refuse(span->first, sf_keywords(*span, 1), NULL);
	if (!has_as && (!span_at_name(*span) || span_at(*span, JOIN_WORDS "|on|using|set|where|tablesample|when|returning|" SAMPLE)))
		return NULL;
	alias = sql_identifier(span_expect_name(span));
	if (span_at(*span, "("))
		alias = psprintf("%s %s", alias, sql_verbatim(span_of(span_next(span))));
	return alias;
}

/* Sets values[i] for the parameter that each argument names or stands for. */
static void
read_arguments(ScriptScope *scope, TokenSpan list, const char *const *names, const char *letters, const char **values)
{
	int count = (int) strlen(letters);

	for (int i = 0; !span_is_empty(list); i++)
	{
		TokenSpan item = span_next_item(&list);

		if (span_length(item) > 2 && token_is(item.first + 1, "=>"))
		{
			for (i = 0; i < count && !token_is(item.first, names[i]);)
				i++;
			if (i < count)
				item.first += 2;
		}
		if (i >= count)
			sf_refuse(item.first, psprintf("argument %s", item.first->source), NULL);
		values[i] = convert_expr(scope, expression_translate(scope, item), letters[i]).sql;
	}
}

static FromItem
flatten(ScriptScope *scope, TokenSpan arguments)
{
	static const char *const names[] = {"input", "path", "outer", "recursive", "mode"};
	const char *values[lengthof(names)] = {0};
	const char *input;

	read_arguments(scope, arguments, names, "vtaat", values);
	if (values[0] == NULL)
		sf_expected(arguments, "INPUT");
	input = values[1] != NULL ? psprintf(SF "get_path(%s, %s)", values[0], values[1]) : values[0];
	return (FromItem){psprintf(SF "flatten%s(%s%s%s%s%s)", values[3] != NULL ? "_deep" : "", input,
							   values[3] != NULL ? psprintf(", %s", values[3]) : "",
							   values[1] != NULL ? psprintf(", base => %s", values[1]) : "",
							   values[2] != NULL ? psprintf(", keep_empty => %s", values[2]) : "",
							   values[4] != NULL ? psprintf(", mode => %s", values[4]) : ""),
					  "flatten", true};
}

static FromItem
generator(ScriptScope *scope, TokenSpan arguments)
{
	static const char *const names[] = {"rowcount"};
	const char *count = NULL;

	read_arguments(scope, arguments, names, "a", &count);
	if (count == NULL)
		sf_expected(arguments, "ROWCOUNT");
	scope->has_generator = true;
	return (FromItem){psprintf("(SELECT generate_series(0, (%s)::integer - 1) AS \"generator$\")", count), "generator"};
}

/* RESULT_SCAN runs the last statement's query again. */
static FromItem
result_scan(ScriptScope *scope, TokenSpan arguments)
{
	const char *query = scope->statement->session->last_query;

	if (query == NULL || scope->block != NULL || span_length(arguments) != 3 || !span_at(arguments, "last_query_id ( )"))
		sf_refuse(arguments.first, "RESULT_SCAN of anything but LAST_QUERY_ID() right after SHOW or DESCRIBE", NULL);
	return (FromItem){psprintf("(%s)", scope_repeat(scope, arguments.first, query)), "result_scan"};
}

static const TableFunction *
find_monitoring_function(ObjectName name)
{
	if (name.schema != NULL && (strcmp(name.schema, "information_schema") == 0 || strcmp(name.schema, "account_usage") == 0))
		for (size_t i = 0; i < lengthof(monitoring_functions); i++)
			if (strcmp(name.name, monitoring_functions[i].name) == 0)
				return &monitoring_functions[i];
	return NULL;
}

static FromItem
table_function(ScriptScope *scope, ObjectName name, TokenSpan arguments)
{
	const TableFunction *monitoring = find_monitoring_function(name);

	if (name.schema == NULL && strcmp(name.name, "flatten") == 0)
		return flatten(scope, arguments);
	if (name.schema == NULL && strcmp(name.name, "generator") == 0)
		return generator(scope, arguments);
	if (name.schema == NULL && strcmp(name.name, "result_scan") == 0)
		return result_scan(scope, arguments);
	if (name.schema == NULL && strcmp(name.name, "split_to_table") == 0)
		return (FromItem){psprintf(SF "split_to_table(%s)", expression_sql(scope, arguments)), name.name};
	if (monitoring != NULL)
		return (FromItem){psprintf("%s(%s)", monitoring->function, expression_sql(scope, arguments)), name.name};
	return (FromItem){psprintf("%s(%s)", sql_verbatim((TokenSpan){name.token, arguments.first - 1}), expression_sql(scope, arguments))};
}

static FromItem
named_item(ScriptScope *scope, TokenSpan *span)
{
	ObjectName name = name_read(scope, span);
	const TableFunction *monitoring = find_monitoring_function(name);
	ObjectName *relation = palloc(sizeof(ObjectName));

	if (span_at(*span, "("))
		return table_function(scope, name, span_expect_parentheses(span));
	if (monitoring != NULL && monitoring->view != NULL)
		return (FromItem){monitoring->view, name.name};
	*relation = name;
	if (scope->block == NULL)
		scope->statement->relations = lappend(scope->statement->relations, relation);
	return (FromItem){name_sql(name)};
}

/* VALUES needs no parentheses in Snowflake, so its commas are among those of FROM. */
static FromItem
bare_values(ScriptScope *scope, TokenSpan *span)
{
	const Token *first = span_next(span);

	do
		(void) span_expect_parentheses(span);
	while (span_at(*span, ", (") && span_accept(span, ","));
	return (FromItem){psprintf("(%s)", expression_sql(scope, (TokenSpan){first, span->first})), "\"values\""};
}

static FromItem
read_primary(ScriptScope *scope, TokenSpan *span)
{
	TokenSpan inside;
	FromItem item;

	if (span_at(*span, "values ("))
		return bare_values(scope, span);
	if (!span_is_empty(*span) && *span->first->source == '@')
		sf_refuse(span->first, "reading a stage", "Load the files with dtctl ingest or PostgreSQL's COPY.");
	if (span_at(*span, "table (") && span_accept(span, "table"))
	{
		inside = span_expect_parentheses(span);
		item = named_item(scope, &inside);
		span_expect_end(inside);
		return item;
	}
	if (span_at_kind(*span, TOKEN_VARIABLE) && strcmp(span->first->value, "1") == 0)
		return (FromItem){sql_name(span_next(span)->source)};
	if (span_at(*span, "rows from (") && span_accept(span, "rows from"))
		return (FromItem){psprintf("ROWS FROM %s", expression_sql(scope, span_of(span_next(span))))};
	if (!span_at(*span, "("))
		return named_item(scope, span);

	inside = span_expect_parentheses(span);
	if (query_starts(inside))
		return (FromItem){psprintf("(%s)", query_translate(scope, inside)),
						  psprintf("subquery_%d_%d", inside.first->line, inside.first->column)};
	return (FromItem){psprintf(span_has(inside, "join") ? "(%s)" : "%s", from_translate(scope, inside))};
}

/* SAMPLE (n ROWS) or SAMPLE (percentage) */
static const char *
sampled(ScriptScope *scope, TokenSpan *span, const char *item)
{
	TokenSpan size;
	const char *amount;

	(void) span_until(span, "(");
	size = span_expect_parentheses(span);
	amount = expression_sql(scope, span_until(&size, "rows"));
	if (span_at(*span, "seed|repeatable"))
		sf_refuse(span->first, "a seed for SAMPLE", NULL);
	if (!span_accept(&size, "rows"))
		return psprintf("(SELECT * FROM %s AS sampled WHERE random() * 100 < (%s))", item, amount);
	span_expect_end(size);
	return psprintf("(SELECT * FROM %s AS sampled ORDER BY random() LIMIT %s)", item, amount);
}

static void
append_item(StringInfo out, ScriptScope *scope, TokenSpan *span)
{
	const Token *first;
	const Token *last;
	const Token *alias_name;
	const char *alias;
	FromItem item;

	if (span_at(*span, "lateral|only"))
		sql_add_token(out, span_next(span));
	first = span->first;
	item = read_primary(scope, span);
	last = span->first - 1;
	if (span_accept(span, "with ordinality"))
		item.sql = psprintf("%s WITH ORDINALITY", item.sql);

	alias_name = span_at(*span, "as") ? span->first + 1 : span->first;
	alias = from_alias(span);
	if (item.is_flatten)
		scope->flattened = lappend(scope->flattened, (void *) (alias != NULL ? alias_name->value : item.default_alias));
	if (span_at(*span, SAMPLE))
		item = (FromItem){sampled(scope, span, item.sql), token_is_name(last) ? sql_identifier(last) : "sampled"};
	sql_add(out, out->len > 0 ? first->space : "", sql_at(first, item.sql));
	if (alias != NULL || item.default_alias != NULL)
		appendStringInfo(out, " AS %s", alias != NULL ? alias : item.default_alias);
	if (span_at(*span, UNSUPPORTED_SUFFIXES))
		sf_refuse(span->first, sf_keywords(*span, 1), NULL);
}

const char *
from_translate(ScriptScope *scope, TokenSpan span)
{
	bool needs_condition = false;
	StringInfoData out;

	initStringInfo(&out);
	for (;;)
	{
		TokenSpan condition;
		TokenSpan join;

		append_item(&out, scope, &span);
		condition = span_until(&span, ",|" JOIN_WORDS);
		if (!span_is_empty(condition))
		{
			probe_set_from(scope, scope_repeat(scope, condition.first, psprintf("%s ON true", out.data)));
			sql_add(&out, condition.first->space, expression_sql(scope, condition));
			probe_set_from(scope, NULL);
		}
		else if (needs_condition)
			appendStringInfoString(&out, " ON true");
		if (span_is_empty(span))
			return out.data;

		join = span_until(&span, ",|join");
		span_expect(&span, ",|join");
		needs_condition = token_is(join.end, "join") && !span_at(join, "cross|natural");
		sql_add(&out, join.first->space, sql_verbatim((TokenSpan){join.first, span.first}));
	}
}
