/*
 * select_list.c
 *	  The items of a SELECT, and the use of their aliases.
 *
 * Snowflake lets later items and every clause name an alias, unless a column
 * has that name.  PostgreSQL gets the alias's expression in its place.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "snowflake/query/query.h"

static bool
ends_operand(const Token *token)
{
	if (token->kind == TOKEN_SYMBOL)
		return token_is(token, ")|]|}");
	return token_is(token, "end|isnull|notnull") || !expression_is_keyword(token);
}

/* Take the alias off the end of an item.  NULL if it has none. */
static const Token *
take_alias(TokenSpan *item)
{
	const Token *last = item->end - 1;
	TokenSpan tail = {last - 1, item->end};

	Assert(!span_is_empty(*item));
	if (span_length(*item) < 2 || (last->kind != TOKEN_WORD && last->kind != TOKEN_QUOTED_NAME))
		return NULL;
	if (span_length(*item) > 2 && token_is(last - 1, "as"))
	{
		item->end -= 2;
		return last;
	}
	if (!ends_operand(last - 1) || expression_is_keyword(last) || token_is(last, "null") || token_is(last - 1, "over") ||
		span_at(tail, "double precision|character varying|time zone|with time|ignore nulls|respect nulls") ||
		(span_length(*item) > 3 && span_at((TokenSpan){last - 3, last}, "at time zone")) ||
		(span_length(*item) > 2 && token_is(last - 2, "interval") && token_is(last, "year|month|day|hour|minute|second")))
		return NULL;
	item->end--;
	return last;
}

/*
 * If the item begins with "*" or "table.*", take that and return true.  *qualifier is what comes
 * before the "*".
 */
static bool
at_star(TokenSpan *item, TokenSpan *qualifier)
{
	TokenSpan rest = *item;

	while (span_at_name(rest) && token_is(rest.first + 1, ".") && span_length(rest) > 2)
		rest.first += 2;
	*qualifier = (TokenSpan){item->first, rest.first};
	if (!span_accept(&rest, "*"))
		return false;
	*item = rest;
	return true;
}

static SelectItem *
column_item(TokenSpan qualifier, const char *name)
{
	SelectItem *item = palloc0(sizeof(SelectItem));

	item->expr = (SqlFragment){.sql = psprintf("%s%s", sql_verbatim(qualifier), sql_name(name)), .span = qualifier, .name = name};
	return item;
}

static List *
star_columns(ScriptScope *scope, const char *star)
{
	return scope->from != NULL ? probe_query(scope, psprintf("SELECT %s FROM %s", star, scope->from)) : NIL;
}

static void
add_star_except(ScriptScope *scope, TokenSpan qualifier, TokenSpan excluded)
{
	List *columns = star_columns(scope, psprintf("%s*", sql_verbatim(qualifier)));
	ListCell *cell;

	if (columns == NIL)
		sf_refuse(excluded.first, "EXCLUDE on a table that does not exist yet", "List the columns.");
	while (!span_is_empty(excluded))
	{
		const Token *name = span_expect_name(&excluded);

		if (probe_find(columns, name->value) == NULL)
			sf_error(name, ERRCODE_UNDEFINED_COLUMN, psprintf("column \"%s\" does not exist", name->value), NULL);
		columns = list_delete_ptr(columns, (void *) probe_find(columns, name->value));
		if (!span_is_empty(excluded))
			span_expect(&excluded, ",");
	}
	foreach(cell, columns)
		scope->items = lappend(scope->items, column_item(qualifier, ((ProbedColumn *) lfirst(cell))->name));
}

static TokenSpan
read_excluded(TokenSpan *span)
{
	return span_at(*span, "(") ? span_expect_parentheses(span) : span_of(span_expect_name(span));
}

static void
read_item(ScriptScope *scope, TokenSpan span)
{
	SelectItem *item = palloc0(sizeof(SelectItem));
	TokenSpan qualifier;

	if (at_star(&span, &qualifier))
	{
		bool excludes = span_accept(&span, "exclude");
		TokenSpan excluded = excludes ? read_excluded(&span) : span;

		if (span_at(span, "rename|replace|ilike"))
			sf_refuse(span.first, psprintf("%s after *", sf_keywords(span, 1)), "List the columns.");
		span_expect_end(span);
		if (excludes)
		{
			add_star_except(scope, qualifier, excluded);
			return;
		}
		item->is_star = true;
		item->expr = (SqlFragment){.sql = sql_verbatim((TokenSpan){qualifier.first, qualifier.end + 1}), .span = qualifier};
	}
	else
	{
		scope->calls = 0;
		item->alias = take_alias(&span);
		item->expr = expression_translate(scope, span);
		item->calls = scope->calls;
	}
	scope->items = lappend(scope->items, item);
}

void
select_list_read(ScriptScope *scope, TokenSpan span)
{
	while (!span_is_empty(span))
	{
		if (list_length(scope->items) > MaxTupleAttributeNumber)
			sf_error(span.first, ERRCODE_TOO_MANY_COLUMNS,
					 psprintf("a select list can have at most %d entries", MaxTupleAttributeNumber), NULL);
		read_item(scope, span_next_item(&span));
	}
}

const char *
select_item_name(const SelectItem *item)
{
	if (item->alias != NULL)
		return item->alias->value;
	return item->expr.name != NULL ? item->expr.name : "?column?";
}

const char *
select_list_sql(const ScriptScope *scope)
{
	StringInfoData out;
	ListCell *cell;

	initStringInfo(&out);
	foreach(cell, scope->items)
	{
		const SelectItem *item = lfirst(cell);
		const char *space = item->expr.span.first->space;

		appendStringInfoString(&out, out.len > 0 ? "," : "");
		sql_add(&out, *space != '\0' && !span_is_empty(item->expr.span) ? space : " ", item->expr.sql);
		if (item->alias != NULL)
			appendStringInfo(&out, " AS %s", sql_token(item->alias));
		else if (item->expr.name != NULL && !span_is_empty(item->expr.span) &&
				 strcmp(sql_unmarked(item->expr.sql), sql_unmarked(sql_verbatim(item->expr.span))) != 0)
			appendStringInfo(&out, " AS %s", sql_name(item->expr.name));
	}
	return out.data;
}

bool
select_list_expand_stars(ScriptScope *scope)
{
	List *items = NIL;
	ListCell *cell;
	ListCell *column;

	foreach(cell, scope->items)
	{
		SelectItem *item = lfirst(cell);
		List *columns = item->is_star ? star_columns(scope, item->expr.sql) : NIL;

		if (!item->is_star)
			items = lappend(items, item);
		else if (columns == NIL)
			return false;
		foreach(column, columns)
			items = lappend(items, column_item(item->expr.span, ((ProbedColumn *) lfirst(column))->name));
	}
	scope->items = items;
	return true;
}

/* Where the item's alias is used now, does it mean a column of that name instead? */
static bool
means_column(ScriptScope *scope, const SelectItem *item)
{
	bool is_aggregate = (item->calls & CALLS_AGGREGATE) != 0;

	if (is_aggregate && (scope->in_aggregate || scope->is_before_grouping))
		return true;
	if (is_aggregate && scope->is_after_grouping)
		return false;
	if (probe_columns(scope) != NIL)
		return probe_find(scope->columns, item->alias->value) != NULL;
	return span_mentions(item->expr.span, item->alias->value);
}

/* A random value must be drawn once for each row, however often it is named. */
static void
evaluate_once(ScriptScope *scope, const Token *name, SelectItem *item)
{
	const char *column = sql_name(psprintf("%.50s$", item->alias->value));

	if (!scope->has_generator || item->calls != CALLS_VOLATILE)
		sf_refuse(name, psprintf("naming the alias \"%s\" of a volatile expression", name->value), "Compute it in a subquery.");
	scope->from = psprintf("%s,\n  LATERAL (SELECT %s WHERE \"generator$\" IS NOT NULL OFFSET 0) AS %s (%s)",
						   scope->from, item->expr.sql, column, column);
	item->expr = (SqlFragment){.sql = column, .kind = item->expr.kind, .span = item->expr.span};
	item->calls = 0;
}

bool
select_list_resolve(ScriptScope *scope, const Token *name, SqlFragment *expr)
{
	ListCell *cell;

	foreach(cell, scope->items)
	{
		SelectItem *item = lfirst(cell);

		if (item->alias == NULL || strcmp(item->alias->value, name->value) != 0 || means_column(scope, item))
			continue;
		if ((item->calls & CALLS_VOLATILE) != 0)
			evaluate_once(scope, name, item);
		scope->calls |= item->calls;
		*expr = (SqlFragment){.sql = scope_repeat(scope, name, expression_operand(&item->expr)),
							  .kind = item->expr.kind >= VALUE_STRING ? VALUE_PLAIN : item->expr.kind,
							  .name = name->value};
		return true;
	}
	return false;
}
