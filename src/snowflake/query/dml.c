/*
 * dml.c
 *	  Translate INSERT, UPDATE, DELETE and MERGE.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"

#include "snowflake/query/query.h"

typedef struct DmlTranslation
{
	ScriptScope *scope;
	TokenSpan span; /* the tokens that are still to be translated */
	StringInfoData out;
	ObjectName target;
	const char *alias; /* of the target, or else its name */
	TokenSpan after_target;
} DmlTranslation;

static void
copy_keywords(DmlTranslation *dml, const char *pattern)
{
	const Token *first = dml->span.first;

	span_expect(&dml->span, pattern);
	sql_add(&dml->out, dml->out.len > 0 ? first->space : "", sql_verbatim((TokenSpan){first, dml->span.first}));
}

static void
append_part(DmlTranslation *dml, TokenSpan part, const char *sql)
{
	if (!span_is_empty(part))
		sql_add(&dml->out, *part.first->space != '\0' ? part.first->space : " ", sql);
}

static void
copy_expression_until(DmlTranslation *dml, const char *pattern)
{
	TokenSpan part = span_until(&dml->span, pattern);

	append_part(dml, part, expression_sql(dml->scope, part));
}

/*
 * Translate the other tables of a statement, and add them to the scope.  That must come before SET
 * is translated, although they are written after it.
 */
static const char *
add_sources(DmlTranslation *dml, TokenSpan sources)
{
	const char *target = dml->scope->from;
	const char *sql;

	probe_set_from(dml->scope, NULL);
	sql = from_translate(dml->scope, sources);
	probe_set_from(dml->scope, psprintf("%s, %s", target, sql));
	return sql;
}

static void
copy_target(DmlTranslation *dml, bool has_bare_alias)
{
	if (span_at(dml->span, "only"))
		copy_keywords(dml, "only");
	dml->target = name_read(dml->scope, &dml->span);
	appendStringInfo(&dml->out, " %s", name_sql(dml->target));
	dml->alias = dml->target.name;
	dml->after_target = dml->span;
	if (span_accept(&dml->span, "as") || (has_bare_alias && span_at_name(dml->span) && !span_at(dml->span, "set|using|where|returning")))
	{
		const Token *alias = span_expect_name(&dml->span);

		dml->alias = alias->value;
		appendStringInfo(&dml->out, " AS %s", sql_identifier(alias));
	}
	if (has_bare_alias)
		probe_set_from(dml->scope, psprintf("%s AS %s", name_sql(dml->target), sql_name(dml->alias)));
}

/*
 * A column to assign to, without a qualifier that names the target.  Any other qualifier is a
 * column with fields, as in PostgreSQL.
 */
static const char *
target_column(const DmlTranslation *dml, TokenSpan column)
{
	if (span_length(column) >= 3 && token_is(column.end - 2, ".") && token_is_name(column.end - 3) &&
		(strcmp(column.end[-3].value, dml->target.name) == 0 || strcmp(column.end[-3].value, dml->alias) == 0))
		column.first = column.end - 1;
	return span_length(column) == 1 ? sql_identifier(column.first) : sql_verbatim(column);
}

static List *
target_columns(const DmlTranslation *dml, const char *list)
{
	return probe_query(dml->scope, psprintf("SELECT %s FROM %s", list, name_sql(dml->target)));
}

static SqlFragment
cast_for_column(ScriptScope *scope, SqlFragment value, const ProbedColumn *column)
{
	return type_cast(scope, value, type_named(format_type_be(column->type)));
}

/*
 * Snowflake converts strings and VARIANTs to a column's type.  Without a cast, PostgreSQL would
 * refuse a string, and keep the quotes of a VARIANT.
 */
static bool
needs_cast(Oid from, Oid to)
{
	return from != to && (from == JSONBOID || (TypeCategory(from) == TYPCATEGORY_STRING &&
											   !can_coerce_type(1, &from, &to, COERCION_ASSIGNMENT)));
}

/* Convert a number to a Boolean if its column is one, as Snowflake lets that be written as 1 or 0. */
static const char *
flag_or_number(const char *sql, List *columns, int number)
{
	return number < list_length(columns) && ((ProbedColumn *) list_nth(columns, number))->type == BOOLOID ? psprintf("(%s <> 0)", sql) : sql;
}

static const char *
assigned_value(const DmlTranslation *dml, TokenSpan span, const char *list, int number)
{
	SqlFragment value = expression_translate(dml->scope, span);
	Oid type = value.kind == VALUE_VARIANT ? JSONBOID : InvalidOid;
	List *columns;

	if (value.kind == VALUE_NUMBER)
		return flag_or_number(value.sql, target_columns(dml, list), number);
	if (value.kind < VALUE_TIME)
		type = probe_type(dml->scope, &value);
	if (!OidIsValid(type) || (type != JSONBOID && TypeCategory(type) != TYPCATEGORY_STRING))
		return value.sql;
	columns = target_columns(dml, list);
	if (number >= list_length(columns) || !needs_cast(type, ((ProbedColumn *) list_nth(columns, number))->type))
		return value.sql;
	return cast_for_column(dml->scope, value, list_nth(columns, number)).sql;
}

static void
copy_assignments(DmlTranslation *dml, TokenSpan list)
{
	while (!span_is_empty(list))
	{
		TokenSpan item = span_next_item(&list);
		TokenSpan column = span_until(&item, "=");
		const char *name = target_column(dml, column);

		span_expect(&item, "=");
		if (span_is_empty(column))
			sf_expected(column, "a column");
		append_part(dml, column, psprintf("%s = %s%s", name, assigned_value(dml, item, name, 0), span_is_empty(list) ? "" : ","));
	}
}

/* Copy the column list of an INSERT.  Returns the list, or "*" if there is none. */
static const char *
copy_column_list(DmlTranslation *dml)
{
	StringInfoData names;
	TokenSpan list;

	if (!span_at(dml->span, "(") || query_starts(span_inside(dml->span.first)))
		return "*";
	list = span_expect_parentheses(&dml->span);
	initStringInfo(&names);
	while (!span_is_empty(list))
		sql_add_item(&names, ", ", target_column(dml, span_next_item(&list)));
	appendStringInfo(&dml->out, " (%s)", names.data);
	return names.data;
}

static const char *
converted_query(const DmlTranslation *dml, const char *list, const char *query)
{
	List *sources = probe_query(dml->scope, psprintf("SELECT * FROM (%s) AS source", query));
	List *targets = sources != NIL ? target_columns(dml, list) : NIL;
	bool converts = false;
	StringInfoData items;
	StringInfoData names;
	ListCell *source;
	ListCell *target;

	if (list_length(sources) > list_length(targets))
		return query;
	initStringInfo(&items);
	initStringInfo(&names);
	forboth(source, sources, target, targets)
	{
		Oid type = ((ProbedColumn *) lfirst(source))->type;
		SqlFragment value = {psprintf("\"%d\"", foreach_current_index(source) + 1), type == JSONBOID ? VALUE_VARIANT : VALUE_PLAIN};

		sql_add_item(&names, ", ", value.sql);
		if (needs_cast(type, ((ProbedColumn *) lfirst(target))->type))
		{
			value = cast_for_column(dml->scope, value, lfirst(target));
			converts = true;
		}
		else if (TypeCategory(type) == TYPCATEGORY_NUMERIC && ((ProbedColumn *) lfirst(target))->type == BOOLOID)
		{
			value.sql = flag_or_number(value.sql, targets, foreach_current_index(source));
			converts = true;
		}
		sql_add_item(&items, ", ", value.sql);
	}
	return converts ? psprintf("SELECT %s FROM (%s) AS source (%s)", items.data, query, names.data) : query;
}

/* Translate a VALUES list that gives a number to a Boolean column.  NULL for any other source of rows. */
static const char *
rows_with_flags(const DmlTranslation *dml, const char *list, TokenSpan rows)
{
	List *columns = span_accept(&rows, "values") ? target_columns(dml, list) : NIL;
	bool has_flags = false;
	StringInfoData out;

	for (TokenSpan rest = rows; columns != NIL && !span_is_empty(rest);)
	{
		TokenSpan row = span_next_item(&rest);

		if (!span_at(row, "(") || span_length(row) != row.first->extent + 1)
			return NULL;
		row = span_inside(row.first);
		for (int i = 0; i < list_length(columns) && !span_is_empty(row); i++)
		{
			TokenSpan item = span_next_item(&row);

			has_flags |= span_length(item) == 1 && item.first->kind == TOKEN_NUMBER && ((ProbedColumn *) list_nth(columns, i))->type == BOOLOID;
		}
	}
	if (!has_flags)
		return NULL;
	initStringInfo(&out);
	while (!span_is_empty(rows))
	{
		TokenSpan row = span_inside(span_next_item(&rows).first);

		appendStringInfoString(&out, out.len > 0 ? ",\n  (" : "VALUES (");
		for (int i = 0; !span_is_empty(row); i++)
		{
			SqlFragment value = expression_translate(dml->scope, span_next_item(&row));

			appendStringInfo(&out, "%s%s", i > 0 ? ", " : "", value.kind == VALUE_NUMBER ? flag_or_number(value.sql, columns, i) : value.sql);
		}
		appendStringInfoChar(&out, ')');
	}
	return out.data;
}

static void
translate_insert(DmlTranslation *dml)
{
	const char *list;
	TokenSpan source;

	if (span_at(dml->span, "insert all|insert first|insert overwrite all"))
		sf_refuse(dml->span.first, "a multi-table INSERT", "Write an INSERT for each table.");
	copy_keywords(dml, "insert");
	(void) span_accept(&dml->span, "overwrite");
	copy_keywords(dml, "into");
	copy_target(dml, false);
	list = copy_column_list(dml);
	if (span_at(dml->span, "overriding"))
		copy_keywords(dml, "overriding system value|overriding user value");
	source = span_until(&dml->span, "on conflict|returning");
	if (query_starts(source) && !span_at(source, "values"))
		append_part(dml, source, converted_query(dml, list, query_translate(dml->scope, source)));
	else
	{
		const char *rows = rows_with_flags(dml, list, source);

		append_part(dml, source, rows != NULL ? rows : expression_sql(dml->scope, source));
	}
}

static void
translate_update(DmlTranslation *dml)
{
	const char *sources = NULL;
	TokenSpan list;

	copy_keywords(dml, "update");
	copy_target(dml, true);
	copy_keywords(dml, "set");
	list = span_until(&dml->span, "from|where|returning");

	/* The FROM of IS DISTINCT FROM is no clause. */
	while (token_is(dml->span.first - 1, "distinct") && span_accept(&dml->span, "from"))
		list.end = span_until(&dml->span, "from|where|returning").end;
	if (span_accept(&dml->span, "from"))
		sources = add_sources(dml, span_until(&dml->span, "where|returning"));
	copy_assignments(dml, list);
	if (sources != NULL)
		appendStringInfo(&dml->out, "\nFROM %s", sources);
}

static void
translate_delete(DmlTranslation *dml)
{
	copy_keywords(dml, "delete from");
	copy_target(dml, true);
	if (span_accept(&dml->span, "using"))
		appendStringInfo(&dml->out, " USING %s", add_sources(dml, span_until(&dml->span, "where|returning")));
}

static void
copy_merge_insert(DmlTranslation *dml)
{
	const char *list;
	StringInfoData row;
	TokenSpan values;

	copy_keywords(dml, "insert");
	list = copy_column_list(dml);
	if (!span_at(dml->span, "values ("))
		return;
	copy_keywords(dml, "values");
	values = span_expect_parentheses(&dml->span);
	initStringInfo(&row);
	for (int i = 0; !span_is_empty(values); i++)
		sql_add_item(&row, ", ", assigned_value(dml, span_next_item(&values), list, i));
	appendStringInfo(&dml->out, " (%s)", row.data);
}

static void
translate_merge(DmlTranslation *dml)
{
	const char *source_sql;
	const char *both;
	TokenSpan sources;

	copy_keywords(dml, "merge into");
	copy_target(dml, true);
	copy_keywords(dml, "using");

	/* The source may be a join, so the last ON is that of the MERGE. */
	sources = span_until(&dml->span, "when");
	for (TokenSpan rest = sources; span_has(rest, "on"); rest.first++)
		sources.end = dml->span.first = span_until(&rest, "on").end;
	source_sql = add_sources(dml, sources);
	both = dml->scope->from;
	append_part(dml, sources, source_sql);
	copy_expression_until(dml, "when");
	while (span_at(dml->span, "when"))
	{
		copy_expression_until(dml, "then");
		copy_keywords(dml, "then");
		if (span_at(dml->span, "update all|insert all"))
			sf_refuse(dml->span.first, "ALL BY NAME", "List the columns.");
		if (span_at(dml->span, "update"))
		{
			copy_keywords(dml, "update set");
			copy_assignments(dml, span_until(&dml->span, "when|returning"));
		}
		else if (span_at(dml->span, "insert"))
		{
			/* The INSERT of a MERGE cannot read the target. */
			probe_set_from(dml->scope, source_sql);
			copy_merge_insert(dml);
			probe_set_from(dml->scope, both);
		}
		copy_expression_until(dml, "when|returning");
	}
}

const char *
dml_translate(ScriptScope *scope, TokenSpan span)
{
	DmlTranslation dml = {.scope = scope, .span = span};

	initStringInfo(&dml.out);
	if (span_at(span, "insert"))
		translate_insert(&dml);
	else if (span_at(span, "update"))
		translate_update(&dml);
	else if (span_at(span, "delete"))
		translate_delete(&dml);
	else
		translate_merge(&dml);
	append_part(&dml, dml.span, expression_sql(scope, dml.span));
	if (!span_at(span, "insert overwrite"))
		return dml.out.data;

	/* A query that reads the table must see it as it was. */
	if (span_mentions(dml.after_target, dml.target.name))
		return psprintf("WITH \"overwritten$\" AS (DELETE FROM %s)\n%s", name_sql(dml.target), dml.out.data);
	return psprintf("DELETE FROM %s;\n%s", name_sql(dml.target), dml.out.data);
}
