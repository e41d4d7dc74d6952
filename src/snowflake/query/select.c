/*
 * select.c
 *	  Translate a query: WITH, set operations, and the clauses of a SELECT.
 */
#include "postgres.h"

#include "snowflake/query/query.h"

#define SET_OPERATIONS "union|intersect|except|minus"
#define TAIL_CLAUSES "order by|limit|offset|fetch first|fetch next|for update|for share|for no key|for key"

typedef enum SelectClause
{
	CLAUSE_INTO,
	CLAUSE_FROM,
	CLAUSE_WHERE,
	CLAUSE_GROUP,
	CLAUSE_HAVING,
	CLAUSE_WINDOW,
	CLAUSE_QUALIFY,
	CLAUSE_ORDER,
	CLAUSE_LIMIT, /* with OFFSET, FETCH and FOR; these keep their keywords */
	CLAUSE_COUNT
} SelectClause;

static const char *const clause_patterns[] = {
	"into", "from", "where", "group by", "having", "window", "qualify", "order by",
	"limit|offset|fetch first|fetch next|for update|for share|for no key|for key"};

typedef struct SelectParts
{
	ScriptScope *scope;
	const Token *keyword;
	const Token *starts[CLAUSE_COUNT]; /* NULL for a clause that it lacks */
	TokenSpan clauses[CLAUSE_COUNT];
	bool is_distinct;
	const char *quantifier; /* " DISTINCT" and the like, or "" */
	const char *limit;		/* or "" */
} SelectParts;

bool
query_starts(TokenSpan span)
{
	if (span_at(span, "("))
	{
		TokenSpan inside = span_expect_parentheses(&span);

		return (span_is_empty(span) || span_at(span, SET_OPERATIONS "|" TAIL_CLAUSES)) && query_starts(inside);
	}
	return span_at(span, "select|with|values (|insert into|delete from|merge into") ||
		   (span_at(span, "update") && span_has(span, "set"));
}

static SelectClause
clause_at(TokenSpan span)
{
	SelectClause clause = 0;

	if (token_is(span.first - 1, "as") || (token_is(span.first - 1, "distinct") && token_is(span.first - 2, "is|not")))
		return CLAUSE_COUNT;
	if (span_at(span, "qualify|minus") && token_is(span.first + 1, ",|from"))
		return CLAUSE_COUNT;
	if (span_at(span, "connect by|start with"))
		sf_refuse(span.first, sf_keywords(span, 2), "Use a recursive CTE.");
	while (clause < CLAUSE_COUNT && !span_at(span, clause_patterns[clause]))
		clause++;
	if (clause == CLAUSE_WINDOW && (span_length(span) < 3 || !token_is(span.first + 2, "as")))
		return CLAUSE_COUNT;
	return clause;
}

/* Find the clauses of a SELECT, and return its select list. */
static TokenSpan
split_clauses(SelectParts *select, TokenSpan span)
{
	TokenSpan list = span;
	TokenSpan *current = &list;

	while (!span_is_empty(span))
	{
		SelectClause clause = clause_at(span);

		if (clause == CLAUSE_COUNT || (clause == CLAUSE_LIMIT && select->starts[clause] != NULL))
		{
			(void) span_next(&span);
			continue;
		}
		if (select->starts[clause] != NULL)
			sf_expected(span, "each clause only once");
		current->end = select->starts[clause] = span.first;
		current = &select->clauses[clause];
		*current = span;
		(void) span_accept(&span, clause_patterns[clause]);
		if (clause != CLAUSE_LIMIT)
			current->first = span.first;
	}
	return list;
}

static void
read_quantifier(SelectParts *select, TokenSpan *list)
{
	const Token *first = list->first;

	select->is_distinct = span_at(*list, "distinct");
	if (span_accept(list, "distinct on"))
		select->quantifier = psprintf(" DISTINCT ON (%s)", expression_sql(select->scope, span_expect_parentheses(list)));
	else if (span_accept(list, "distinct|all"))
		select->quantifier = psprintf(" %s", sql_token(first));
	if (span_length(*list) > 2 && span_at(*list, "top") && list->first[1].kind == TOKEN_NUMBER)
	{
		select->limit = psprintf(" LIMIT %s", sql_token(list->first + 1));
		list->first += 2;
	}
}

static void
append_clause(StringInfo out, const SelectParts *select, SelectClause clause, const char *sql)
{
	const Token *start = select->starts[clause];
	const Token *first = select->clauses[clause].first;

	sql_add(out, *start->space != '\0' ? start->space : " ", sql_verbatim((TokenSpan){start, first}));
	sql_add(out, *first->space != '\0' ? first->space : " ", sql);
}

static SelectItem *
item_named(const ScriptScope *scope, TokenSpan key)
{
	ListCell *cell;

	if (span_length(key) == 1 && token_is_name(key.first))
		foreach(cell, scope->items)
			if (!((SelectItem *) lfirst(cell))->is_star && strcmp(select_item_name(lfirst(cell)), key.first->value) == 0)
				return lfirst(cell);
	return NULL;
}

/* Takes an item of ORDER BY or GROUP BY, and sets "direction" to any ASC, DESC and NULLS. */
static TokenSpan
next_key(TokenSpan *list, const char **direction)
{
	TokenSpan item = span_next_item(list);
	TokenSpan key = span_until(&item, "asc|desc|nulls first|nulls last|using");

	*direction = span_is_empty(item) ? "" : psprintf(" %s", sql_verbatim(item));
	return key;
}

/*
 * Translate the keys of GROUP BY or ORDER BY.  A key that is only the name of a select item stays
 * as it is.
 */
static const char *
key_list(ScriptScope *scope, TokenSpan list)
{
	StringInfoData out;

	initStringInfo(&out);
	while (!span_is_empty(list))
	{
		const char *direction;
		TokenSpan key = next_key(&list, &direction);

		sql_add_item(&out, ", ", item_named(scope, key) != NULL ? sql_identifier(key.first) : expression_sql(scope, key));
		appendStringInfoString(&out, direction);
	}
	return out.data;
}

static const char *
group_by_all(ScriptScope *scope, const Token *all)
{
	StringInfoData out;
	ListCell *cell;

	if (!select_list_expand_stars(scope))
		sf_refuse(all, "GROUP BY ALL with * on a table that does not exist yet", "List the columns.");
	initStringInfo(&out);
	foreach(cell, scope->items)
		if ((((SelectItem *) lfirst(cell))->calls & (CALLS_AGGREGATE | CALLS_WINDOW)) == 0)
			sql_add_item(&out, ", ", psprintf("%d", foreach_current_index(cell) + 1));
	return out.len > 0 ? out.data : "()";
}

/* Translate the clauses from WHERE to WINDOW. */
static const char *
middle_clauses(const SelectParts *select)
{
	ScriptScope *scope = select->scope;
	StringInfoData out;

	initStringInfo(&out);
	for (SelectClause clause = CLAUSE_WHERE; clause <= CLAUSE_WINDOW; clause++)
	{
		TokenSpan span = select->clauses[clause];

		scope->is_before_grouping = clause < CLAUSE_HAVING;
		scope->is_after_grouping = !scope->is_before_grouping;
		if (select->starts[clause] == NULL)
			continue;
		if (clause != CLAUSE_GROUP)
			append_clause(&out, select, clause, convert_expr(scope, expression_translate(scope, span), 'b').sql);
		else if (span_length(span) == 1 && span_at(span, "all"))
			append_clause(&out, select, clause, group_by_all(scope, span.first));
		else
			append_clause(&out, select, clause, key_list(scope, span));
	}
	return out.data;
}

/* Write the SELECT up to its middle clauses.  "more" is further select items, each after a comma. */
static const char *
assemble(const SelectParts *select, const char *quantifier, const char *more, const char *middle)
{
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfo(&out, "%s%s%s%s", sql_token(select->keyword), quantifier, select_list_sql(select->scope), more);
	if (select->starts[CLAUSE_INTO] != NULL && select->scope->block == NULL)
		append_clause(&out, select, CLAUSE_INTO, sql_verbatim(select->clauses[CLAUSE_INTO]));
	if (select->starts[CLAUSE_FROM] != NULL)
		append_clause(&out, select, CLAUSE_FROM, select->scope->from);
	appendStringInfoString(&out, middle);
	return out.data;
}

/* The subquery that a QUALIFY becomes, whose columns are named by their positions. */
typedef struct QualifySubquery
{
	StringInfoData hidden; /* items that are not the user's */
	int count;
} QualifySubquery;

static const char *
add_hidden(QualifySubquery *qualified, const char *sql)
{
	appendStringInfo(&qualified->hidden, ",\n  %s", sql);
	return psprintf("\"%d\"", ++qualified->count);
}

/*
 * The outer query's condition.  A comparison such as "rank <= 3" is made there, where the delta
 * engine can recognize it.
 */
static const char *
qualify_condition(SelectParts *select, QualifySubquery *qualified)
{
	TokenSpan condition = select->clauses[CLAUSE_QUALIFY];
	TokenSpan rest = condition;
	TokenSpan left = span_until(&rest, "=|<|<=|and|or|not|is|between|in");

	if (span_length(rest) == 2 && span_at(rest, "=|<|<=") && rest.first[1].kind == TOKEN_NUMBER && !span_has(left, ">|>=|<>|!="))
		return psprintf("%s %s", add_hidden(qualified, convert_expr(select->scope, expression_translate(select->scope, left), 'n').sql),
						sql_verbatim(rest));
	return add_hidden(qualified, expression_sql(select->scope, condition));
}

static const char *
qualify_order(SelectParts *select, QualifySubquery *qualified)
{
	TokenSpan list = select->clauses[CLAUSE_ORDER];
	StringInfoData out;

	initStringInfo(&out);
	while (select->starts[CLAUSE_ORDER] != NULL && !span_is_empty(list))
	{
		const char *direction;
		TokenSpan key = next_key(&list, &direction);
		const char *sql = item_named(select->scope, key) != NULL ? sql_identifier(key.first) : expression_sql(select->scope, key);
		bool is_own = item_named(select->scope, key) != NULL || (span_length(key) == 1 && key.first->kind == TOKEN_NUMBER);
		ListCell *cell;

		foreach(cell, select->scope->items)
			if (!is_own && strcmp(sql_unmarked(((SelectItem *) lfirst(cell))->expr.sql), sql_unmarked(sql)) == 0)
			{
				sql = psprintf("%d", foreach_current_index(cell) + 1);
				is_own = true;
			}
		appendStringInfo(&out, "%s%s%s", out.len > 0 ? ", " : "\nORDER BY ", is_own ? sql : add_hidden(qualified, sql), direction);
	}
	return out.data;
}

static const char *
qualify_in_subquery(SelectParts *select, const char *middle)
{
	QualifySubquery qualified = {.count = list_length(select->scope->items)};
	StringInfoData items;
	StringInfoData columns;
	const char *condition;
	const char *order;
	ListCell *cell;

	initStringInfo(&qualified.hidden);
	initStringInfo(&items);
	initStringInfo(&columns);
	condition = qualify_condition(select, &qualified);
	order = qualify_order(select, &qualified);
	foreach(cell, select->scope->items)
		sql_add_item(&items, ", ", psprintf("\"%d\" AS %s", foreach_current_index(cell) + 1, sql_name(select_item_name(lfirst(cell)))));
	for (int i = 1; i <= qualified.count; i++)
		sql_add_item(&columns, ", ", psprintf("\"%d\"", i));
	return psprintf("SELECT%s %s\nFROM (%s) AS qualified (%s)\nWHERE %s%s", select->quantifier, items.data,
					assemble(select, "", qualified.hidden.data, middle), columns.data, condition, order);
}

/*
 * Is the condition ROW_NUMBER() OVER (PARTITION BY ... ORDER BY ...) = 1?  If so, sets the two
 * lists of keys.
 */
static bool
keeps_first_row(TokenSpan condition, TokenSpan *partition, TokenSpan *order)
{
	TokenSpan window;

	if (!span_accept(&condition, "row_number ( ) over") || !span_at(condition, "("))
		return false;
	window = span_expect_parentheses(&condition);
	if (span_length(condition) != 2 || !span_at(condition, "=|<=") || strcmp(condition.first[1].source, "1") != 0 ||
		!span_accept(&window, "partition by"))
		return false;
	*partition = span_until(&window, "order by");
	*order = window;

	/*
	 * Numbers among a window's keys are constants, but in DISTINCT ON and ORDER BY they would be
	 * positions.
	 */
	for (const Token *token = partition->first - 1; token + 1 < order->end; token++)
		if (token_is(token, "by|,") && token[1].kind != TOKEN_WORD && token[1].kind != TOKEN_QUOTED_NAME)
			return false;
	return span_accept(order, "order by");
}

/*
 * Translate QUALIFY when a "*" has unknown columns, so that an outer query could not leave out a
 * column for the condition.  DISTINCT ON needs no such column.  Nor does a set-returning sort key,
 * which yields no value, and so no row, where the condition fails.
 */
static const char *
qualify_in_place(SelectParts *select, const char *middle)
{
	ScriptScope *scope = select->scope;
	const char *order = select->starts[CLAUSE_ORDER] != NULL ? key_list(scope, select->clauses[CLAUSE_ORDER]) : NULL;
	TokenSpan partition;
	TokenSpan ranking;
	const char *sql;

	if (order == NULL && keeps_first_row(select->clauses[CLAUSE_QUALIFY], &partition, &ranking))
	{
		const char *keys = scope_repeat(scope, partition.first, expression_sql(scope, partition));

		sql = psprintf("%s\nORDER BY %s, %s", assemble(select, psprintf(" DISTINCT ON (%s)", keys), "", middle), keys,
					   expression_sql(scope, ranking));
	}
	else
	{
		sql = psprintf("generate_series(1, (%s)::integer)", expression_sql(scope, select->clauses[CLAUSE_QUALIFY]));
		if (!select->is_distinct)
			return psprintf("%s\nORDER BY %s%s%s", assemble(select, "", "", middle), order != NULL ? order : "",
							order != NULL ? ", " : "", sql);
		sql = psprintf("%s\nORDER BY %s", assemble(select, "", "", middle), sql);
	}
	return psprintf("SELECT%s * FROM (%s) AS qualified%s%s", select->quantifier, sql, order != NULL ? "\nORDER BY " : "",
					order != NULL ? order : "");
}

static const char *
select_translate(ScriptScope *outer, TokenSpan span, bool in_set_operation)
{
	SelectParts select = {.scope = scope_open(outer), .keyword = span_next(&span), .quantifier = "", .limit = ""};
	ScriptScope *scope = select.scope;
	TokenSpan list = split_clauses(&select, span);
	StringInfoData out;
	const char *middle;

	if (select.starts[CLAUSE_FROM] != NULL)
		scope->from = from_translate(scope, select.clauses[CLAUSE_FROM]);
	if (select.starts[CLAUSE_INTO] != NULL && scope->block != NULL)
	{
		ScriptScope *targets = scope_open(outer);

		targets->bare_variables = true;
		scope->block->into = expression_sql(targets, select.clauses[CLAUSE_INTO]);
	}
	read_quantifier(&select, &list);
	select_list_read(scope, list);
	middle = middle_clauses(&select);

	initStringInfo(&out);
	if (select.starts[CLAUSE_QUALIFY] != NULL)
		appendStringInfoString(&out, (select_list_expand_stars(scope) ? qualify_in_subquery : qualify_in_place)(&select, middle));
	else
	{
		const char *order = select.starts[CLAUSE_ORDER] != NULL ? key_list(scope, select.clauses[CLAUSE_ORDER]) : NULL;

		appendStringInfoString(&out, assemble(&select, select.quantifier, "", middle));
		if (order != NULL)
			append_clause(&out, &select, CLAUSE_ORDER, order);
	}
	appendStringInfoString(&out, select.limit);
	if (select.starts[CLAUSE_LIMIT] != NULL)
		sql_add(&out, select.starts[CLAUSE_LIMIT]->space, expression_sql(scope_open(outer), select.clauses[CLAUSE_LIMIT]));
	if (in_set_operation && (select.starts[CLAUSE_QUALIFY] != NULL || *select.limit != '\0'))
		return psprintf("(%s)", out.data);
	return out.data;
}

static const char *
term_translate(ScriptScope *scope, TokenSpan span, bool in_set_operation)
{
	if (span_at(span, "select"))
		return select_translate(scope, span, in_set_operation);
	return expression_sql(scope, span);
}

static const char *
set_operations(ScriptScope *scope, TokenSpan span)
{
	TokenSpan terms;
	StringInfoData out;

	if (!span_has(span, SET_OPERATIONS))
		return term_translate(scope, span, false);
	terms = span_until(&span, TAIL_CLAUSES);
	initStringInfo(&out);
	while (!span_is_empty(terms))
	{
		TokenSpan term = span_until(&terms, SET_OPERATIONS);
		const Token *operation = terms.first;

		sql_add(&out, out.len > 0 ? term.first->space : "", term_translate(scope, term, true));
		if (!span_accept(&terms, SET_OPERATIONS))
			break;
		sql_add(&out, operation->space, token_is(operation, "minus") ? "EXCEPT" : sql_token(operation));
		if (span_at(terms, "all|distinct"))
			sql_add_token(&out, span_next(&terms));
		if (span_at(terms, "by name"))
			sf_refuse(terms.first, "UNION BY NAME", "List the columns in the same order.");
	}
	if (!span_is_empty(span))
		sql_add(&out, span.first->space, expression_sql(scope, span));
	return out.data;
}

/* Does a CTE read itself after UNION ALL?  Snowflake does not need the word RECURSIVE for that. */
static bool
reads_itself(const Token *name, TokenSpan body)
{
	(void) span_until(&body, "union all");
	for (const Token *token = body.first; token + 1 < body.end; token++)
		if (token_is(token, "from|join") && token_is_name(token + 1) && strcmp(token[1].value, name->value) == 0 &&
			!token_is(token + 2, "."))
			return true;
	return false;
}

static void
read_with(ScriptScope *scope, TokenSpan *span)
{
	const char *keyword = sql_token(span_next(span));
	bool is_recursive = span_accept(span, "recursive");
	StringInfoData list;

	initStringInfo(&list);
	do
	{
		TokenSpan head = span_until(span, "as");
		const Token *modifiers = span->first;
		TokenSpan body;
		TokenSpan tail;

		span_expect(span, "as");
		(void) span_accept(span, "materialized|not materialized");
		body = span_expect_parentheses(span);
		is_recursive |= reads_itself(head.first, body);
		appendStringInfoString(&list, list.len > 0 ? "," : "");
		sql_add(&list, head.first->space, sql_verbatim(head));
		sql_add(&list, " ", sql_verbatim((TokenSpan){modifiers, body.first}));
		sql_add(&list, body.first->space, query_translate(scope, body));
		sql_add_token(&list, body.end);
		tail = (TokenSpan){span->first, span->first};
		if (span_at(*span, "search|cycle"))
			tail = span_until(span, "select|insert|update|delete");
		sql_add_item(&list, " ", sql_verbatim(tail));
		scope->with = scope_repeat(scope, head.first, psprintf("%s%s %s", keyword, is_recursive ? " RECURSIVE" : "", list.data + (*list.data == ' ')));
	} while (span_accept(span, ","));
}

const char *
query_translate(ScriptScope *outer, TokenSpan span)
{
	ScriptScope *scope = scope_open(outer);
	StringInfoData out;

	initStringInfo(&out);
	if (span_at(span, "with"))
	{
		read_with(scope, &span);
		appendStringInfoString(&out, scope->with);
	}
	sql_add(&out, out.len > 0 ? span.first->space : "",
			span_at(span, "insert|update|delete|merge") ? dml_translate(scope, span) : set_operations(scope, span));
	return out.data;
}
