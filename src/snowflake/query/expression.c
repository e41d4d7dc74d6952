/*
 * expression.c
 *	  Translate an expression, or any other run of operands and syntax.
 *
 * The two dialects agree on precedence, so no tree is built.  A run is cut into
 * operands and what stands between them, and only what differs is rewritten.
 */
#include "postgres.h"

#include "snowflake/query/query.h"

bool
expression_is_keyword(const Token *token)
{
	return token_is(token, "and|or|not|is|in|like|ilike|rlike|regexp|similar|between|when|then|else|end|as|on|from|"
						   "distinct|all|any|some|exists|by|asc|desc|order|group|escape|collate|isnull|notnull|"
						   "using|for|to|both|leading|trailing|placing|variadic|limit|union|intersect|except|"
						   "select|where|having|into|default|set|values|returning|do|overlaps|symmetric");
}

/*
 * The number of words at the start of the span that are syntax only together, such as AT TIME
 * ZONE; or 0.
 */
static int
keyword_phrase_length(TokenSpan span)
{
	TokenSpan rest = span;

	(void) span_accept(&rest, "at time zone|partition by|nulls first|nulls last|current row|unbounded preceding|"
							  "unbounded following|rows between|range between|groups between|grouping sets");
	return (int) (rest.first - span.first);
}

static bool
at_operand(const ScriptScope *scope, TokenSpan span)
{
	if (span.first->kind == TOKEN_SYMBOL)
		return span_at(span, "(|[|{") || (scope->block != NULL && span_at(span, ":"));
	return !expression_is_keyword(span.first) && keyword_phrase_length(span) == 0;
}

static ExpressionPieces
read_pieces(ScriptScope *scope, TokenSpan span)
{
	ExpressionPieces pieces = {.scope = scope};
	int room = 0;

	for (TokenSpan rest = span; !span_is_empty(rest); room++)
		(void) span_next(&rest);
	pieces.items = palloc_extended((room + 1) * sizeof(SqlFragment), MCXT_ALLOC_HUGE);
	while (!span_is_empty(span))
	{
		SqlFragment *piece = &pieces.items[pieces.count++];
		TokenSpan syntax = {span.first, span.first + Max(keyword_phrase_length(span), 1)};

		Assert(pieces.count <= room);
		if (at_operand(scope, span))
			*piece = operand_read(scope, &span);
		else
		{
			*piece = (SqlFragment){.sql = syntax.end > syntax.first + 1 ? sql_verbatim(syntax) : sql_token(syntax.first),
								   .kind = VALUE_SYNTAX,
								   .span = syntax};
			span.first = syntax.end;
		}
	}
	return pieces;
}

bool
piece_is_operand(const ExpressionPieces *pieces, int i)
{
	return i >= 0 && i < pieces->count && pieces->items[i].kind != VALUE_SYNTAX;
}

bool
piece_is(const ExpressionPieces *pieces, int i, const char *pattern)
{
	return i >= 0 && i < pieces->count && !piece_is_operand(pieces, i) && span_at(pieces->items[i].span, pattern);
}

/* Takes an operand with any signs before it. */
static const char *
take_factor(const ExpressionPieces *pieces, int *i)
{
	StringInfoData out;
	const SqlFragment *operand;

	initStringInfo(&out);
	for (; !piece_is_operand(pieces, *i); (*i)++)
		appendStringInfo(&out, "%s%s", out.len > 0 ? " " : "", pieces->items[*i].sql);
	operand = &pieces->items[(*i)++];
	appendStringInfoString(&out, operand->sql);
	if (operand->kind == VALUE_STRING || operand->kind == VALUE_NULL)
		appendStringInfoString(&out, "::numeric");
	return out.data;
}

/* Where the operand after an operator is, past any signs; -1 if there is none. */
static int
factor_after(const ExpressionPieces *pieces, int i)
{
	do
		i++;
	while (piece_is(pieces, i, "+|-"));
	return piece_is_operand(pieces, i) ? i : -1;
}

/*
 * Find the run of "*", "/", "%" and "^" that begins at operand i, and set *last to its last
 * operand.  Returns the index after the run if it has a "/", and otherwise -1.
 */
static int
quotient_end(const ExpressionPieces *pieces, int i, int *last)
{
	bool divides = false;

	while (piece_is(pieces, i + 1, "*|/|%|^") && factor_after(pieces, i + 1) >= 0)
	{
		divides |= piece_is(pieces, i + 1, "/");
		i = factor_after(pieces, i + 1);
	}
	*last = i;
	return divides ? i + 1 : -1;
}

/* Translate such a run.  In Snowflake, dividing integers gives a fraction. */
static const char *
take_quotient(const ExpressionPieces *pieces, int i, int end)
{
	StringInfoData left;
	int depth = 0;

	Assert(i < end && end <= pieces->count);
	initStringInfo(&left);
	appendStringInfoString(&left, take_factor(pieces, &i));
	while (i < end)
	{
		const SqlFragment *sign = &pieces->items[i++];
		const char *right = take_factor(pieces, &i);
		char *quotient;

		while (piece_is(pieces, i, "^") && i < end)
		{
			i++;
			right = psprintf("%s ^ %s", scope_repeat(pieces->scope, sign->span.first, right), take_factor(pieces, &i));
		}
		if (!span_at(sign->span, "/"))
		{
			appendStringInfo(&left, " %s %s", sign->sql, right);
			continue;
		}
		sf_check_nesting(sign->span.first, ++depth);
		quotient = psprintf(SF "divide(" SF "exact(%s), " SF "exact(%s))", left.data, right);
		resetStringInfo(&left);
		appendStringInfoString(&left, sql_at(sign->span.first, quotient));
	}
	return left.data;
}

static const char *
join_pieces(const ExpressionPieces *pieces)
{
	StringInfoData out = {.data = palloc0(64), .maxlen = 64};
	int plain_until = -1;

	for (int i = 0; i < pieces->count; i++)
	{
		const SqlFragment *piece = &pieces->items[i];
		const char *space = i > 0 ? piece->span.first->space : "";
		int end = i > plain_until && piece_is_operand(pieces, i) ? quotient_end(pieces, i, &plain_until) : -1;

		sql_add(&out, space, end < 0 ? piece->sql : take_quotient(pieces, i, end));
		if (end >= 0)
			i = end - 1;
	}
	return out.data;
}

SqlFragment
expression_translate(ScriptScope *scope, TokenSpan span)
{
	ExpressionPieces pieces = read_pieces(scope, span);

	if (pieces.count == 1)
		return pieces.items[0];
	operators_convert(&pieces);
	return (SqlFragment){.sql = join_pieces(&pieces), .kind = VALUE_PLAIN, .span = span, .is_compound = true};
}

const char *
expression_sql(ScriptScope *scope, TokenSpan span)
{
	return expression_translate(scope, span).sql;
}

const char *
expression_operand(const SqlFragment *expr)
{
	return expr->is_compound ? psprintf("(%s)", expr->sql) : expr->sql;
}
