/*
 * operators.c
 *	  Add the conversions of operands that Snowflake makes implicitly.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"

#include "snowflake/query/query.h"

#define COMPARISONS "=|<>|!=|<|>|<=|>="
#define ARITHMETIC "+|-|*|/|%"

static bool
is_concatenation(const ExpressionPieces *pieces, int i)
{
	return i >= 0 && i < pieces->count && !piece_is_operand(pieces, i) && strcmp(pieces->items[i].span.first->value, "||") == 0;
}

char
conversion_for(const SqlFragment *other)
{
	const Token *token = other->span.first;

	if (token_is(token, "(") && other->span.end == token + token->extent + 1)
		token++;
	if (token_is(token, "-"))
		token++;
	if (other->kind == VALUE_TIME)
		return 'd';
	if (token->kind == TOKEN_STRING)
		return other->kind == VALUE_VARIANT ? '\0' : 't';
	if (token_is(token, "true|false"))
		return 'b';
	return token->kind == TOKEN_NUMBER ? 'n' : '\0';
}

/* What an operand is compared with, or NULL. */
static SqlFragment *
compared_with(const ExpressionPieces *pieces, int i)
{
	int after = i + (piece_is(pieces, i + 1, "not") ? 2 : 1);

	if (piece_is(pieces, after, COMPARISONS "|in|between"))
	{
		after += piece_is(pieces, after + 1, "-") ? 2 : 1;
		return piece_is_operand(pieces, after) ? &pieces->items[after] : NULL;
	}
	return piece_is(pieces, i - 1, COMPARISONS) && piece_is_operand(pieces, i - 2) ? &pieces->items[i - 2] : NULL;
}

static bool
is_condition(const ExpressionPieces *pieces, int i)
{
	return (i == 0 || piece_is(pieces, i - 1, "and|or|not|when")) && !piece_is(pieces, i - 3, "between") &&
		   (i + 1 == pieces->count || piece_is(pieces, i + 1, "and|or|then"));
}

static void
convert_variant(ExpressionPieces *pieces, int i)
{
	SqlFragment *piece = &pieces->items[i];
	SqlFragment *other = compared_with(pieces, i);
	char letter = '\0';

	if (piece_is(pieces, i - 1, ARITHMETIC) || piece_is(pieces, i + 1, ARITHMETIC))
		letter = 'n';
	else if (is_concatenation(pieces, i - 1) || is_concatenation(pieces, i + 1) ||
			 piece_is(pieces, i + (piece_is(pieces, i + 1, "not") ? 2 : 1), "like|ilike|rlike|regexp"))
		letter = 't';
	else if (other != NULL && other->kind != VALUE_VARIANT)
	{
		letter = conversion_for(other);
		if (letter == '\0' && !span_at(other->span, "("))
			*other = convert_expr(pieces->scope, *other, 'v');
	}
	else if (other == NULL && is_condition(pieces, i))
		letter = 'b';
	if (letter != '\0')
		*piece = convert_expr(pieces->scope, *piece, letter);
}

/* RLIKE matches the whole string.  LIKE ANY takes a list where PostgreSQL takes an array. */
static void
rewrite_match(ExpressionPieces *pieces, int i)
{
	SqlFragment *piece = &pieces->items[i];
	bool is_negated = piece_is(pieces, i - 1, "not");

	if (piece_is(pieces, i, "rlike|regexp") && piece_is_operand(pieces, i + 1))
	{
		if (is_negated)
			piece[-1].sql = "";
		piece->sql = is_negated ? "!~" : "~";
		piece[1].sql = psprintf("('^(?:' || %s || ')$')", piece[1].sql);
	}
	else if (piece_is(pieces, i, "like|ilike") && piece_is(pieces, i + 1, "any|all") && piece_is_operand(pieces, i + 2))
	{
		const Token *opener = piece[2].span.first;

		if (token_is(opener, "(") && span_length(piece[2].span) == opener->extent + 1 && opener[1].kind == TOKEN_STRING &&
			token_is(opener + 2, ",|)") && *opener[1].value != '{')
		{
			const char *list = strchr(piece[2].sql, '(') + 1;

			piece[2].sql = psprintf("(ARRAY[%.*s])", (int) strlen(list) - 1, list);
		}
	}
}

/*
 * Is operand i all that stands on its side of an operator?  "outward" is -1 on the left and 1 on
 * the right, and "weaker" is a pattern of further operators that bind less tightly.  False for a
 * string or NULL, whose type PostgreSQL infers.
 */
static bool
is_whole_side(const ExpressionPieces *pieces, int i, int outward, const char *weaker)
{
	int next = i + outward;

	if (!piece_is_operand(pieces, i) || pieces->items[i].kind == VALUE_STRING || pieces->items[i].kind == VALUE_NULL)
		return false;
	return next < 0 || next >= pieces->count || piece_is(pieces, next, "and|or|not|on|when|then|else|where|,") ||
		   piece_is(pieces, next, weaker);
}

static bool
is_convertible(Oid type)
{
	return TypeCategory(type) == TYPCATEGORY_NUMERIC || TypeCategory(type) == TYPCATEGORY_DATETIME || type == BOOLOID;
}

/* A string is compared as the number or time on the other side, and any number can be added to a date. */
static void
reconcile_types(ExpressionPieces *pieces, int i)
{
	bool compares = piece_is(pieces, i, COMPARISONS);
	const char *weaker = compares ? "is" : COMPARISONS "|between";
	SqlFragment *sides[] = {&pieces->items[i - 1], &pieces->items[i + 1]};
	Oid types[2];

	Assert(i > 0 && i + 1 < pieces->count);
	if (!is_whole_side(pieces, i - 1, -1, weaker) || !is_whole_side(pieces, i + 1, 1, weaker) ||
		(sides[1]->kind == VALUE_NUMBER && (!compares || sides[0]->kind == VALUE_NUMBER)))
		return;
	for (int side = 0; side < 2; side++)
		if (!OidIsValid(types[side] = probe_type(pieces->scope, sides[side])))
			return;
	if (compares && types[0] == BOOLOID && sides[1]->kind == VALUE_NUMBER)
		sides[1]->sql = psprintf("(%s <> 0)", sides[1]->sql);
	if (!compares && types[0] == DATEOID && (types[1] == NUMERICOID || types[1] == INT8OID))
		*sides[1] = convert_expr(pieces->scope, *sides[1], 'i');
	for (int side = 0; compares && side < 2; side++)
		if (TypeCategory(types[side]) == TYPCATEGORY_STRING && is_convertible(types[1 - side]))
			sides[side]->sql = psprintf("%s::%s", sides[side]->sql,
										TypeCategory(types[1 - side]) == TYPCATEGORY_NUMERIC ? "numeric" : sql_plain(format_type_be(types[1 - side])));
}

/* PostgreSQL wants a string on at least one side of "||". */
static void
concatenate_as_text(ExpressionPieces *pieces, int i)
{
	if (!piece_is_operand(pieces, i - 1) || !piece_is_operand(pieces, i + 1) || is_concatenation(pieces, i - 2) ||
		piece_is(pieces, i + 2, ARITHMETIC))
		return;
	for (int side = i - 1; side <= i + 1; side += 2)
	{
		const SqlFragment *operand = &pieces->items[side];
		Oid type = operand->kind == VALUE_NUMBER ? NUMERICOID : InvalidOid;

		if (operand->kind < VALUE_VARIANT)
			type = probe_type(pieces->scope, operand);
		if (!OidIsValid(type) || !is_convertible(type))
			return;
	}
	pieces->items[i + 1].sql = psprintf("%s::text", pieces->items[i + 1].sql);
}

static bool
is_branch(const ExpressionPieces *pieces, int i)
{
	return piece_is(pieces, i - 1, "then|else") && piece_is_operand(pieces, i) &&
		   (i + 1 == pieces->count || piece_is(pieces, i + 1, "when|else"));
}

/* Among the results of a CASE, a VARIANT takes the type of a literal. */
static void
unify_branches(ExpressionPieces *pieces)
{
	char letter = '\0';

	for (int i = 1; i < pieces->count && letter == '\0'; i++)
		if (is_branch(pieces, i))
			letter = conversion_for(&pieces->items[i]);
	for (int i = 1; i < pieces->count && letter != '\0'; i++)
		if (pieces->items[i].kind == VALUE_VARIANT && is_branch(pieces, i))
			pieces->items[i] = convert_expr(pieces->scope, pieces->items[i], letter);
}

void
operators_convert(ExpressionPieces *pieces)
{
	unify_branches(pieces);
	for (int i = 0; i < pieces->count; i++)
	{
		if (pieces->items[i].kind == VALUE_VARIANT)
			convert_variant(pieces, i);
		else if (pieces->items[i].kind == VALUE_SYNTAX)
			rewrite_match(pieces, i);
	}
	for (int i = 1; i + 1 < pieces->count; i++)
		if (piece_is(pieces, i, COMPARISONS "|+|-"))
			reconcile_types(pieces, i);
		else if (is_concatenation(pieces, i))
			concatenate_as_text(pieces, i);
}
