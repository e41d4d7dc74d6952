/*
 * timetext.c
 *	  Conversions of text to times, which read the clock if the text is "now".
 *
 * "now", "today", "tomorrow" and "yesterday" are called "relative" here.  Casts of text
 * and JSON columns to times are common and nearly never meet such text.  So they count as
 * repeatable, and their input is checked as they run.  The check reports relative text by
 * raising an error, because an error also reaches the host from a parallel worker.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "parser/parse_func.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "delta/expr.h"
#include "delta/timetext.h"

/* What separates the values inside an array, a range, a row, JSON or XML. */
#define VALUE_DELIMITERS "{}[]()<>\","

PG_FUNCTION_INFO_V1(dt_require_fixed_time);

static bool
starts_with_relative_word(const char *text)
{
	static const char *const words[] = {NOW, TODAY, TOMORROW, YESTERDAY};

	for (size_t i = 0; i < lengthof(words); i++)
		if ((text[0] | 0x20) == words[i][0] && pg_strncasecmp(text, words[i], strlen(words[i])) == 0)
			return true;
	return false;
}

/* A cheap first test: does any word in the text begin like a relative one? */
static bool
has_relative_word(const char *text)
{
	for (const char *at = text; *at != '\0'; at++)
		if ((at == text || !isalpha((unsigned char) at[-1])) && starts_with_relative_word(at))
			return true;
	return false;
}

/* Would PostgreSQL accept the text as a time of day if "time_only", and otherwise as a timestamp? */
static bool
is_valid_time(const char *text, bool time_only)
{
	char buffer[MAXDATELEN + MAXDATEFIELDS];
	char *fields[MAXDATEFIELDS];
	int kinds[MAXDATEFIELDS];
	int count;
	int kind;
	int zone;
	struct pg_tm parts;
	fsec_t fraction;

	if (ParseDateTime(text, buffer, sizeof(buffer), fields, kinds, MAXDATEFIELDS, &count) != 0)
		return false;

	/*
	 * Such a field may be the name of a time zone, and PostgreSQL 15 raises an error when
	 * it decodes an unknown one.  So guess from the other fields instead.
	 */
	for (int i = 0; i < count; i++)
		if (kinds[i] == DTK_DATE && isalpha((unsigned char) fields[i][0]))
			return starts_with_relative_word(fields[0]) || starts_with_relative_word(fields[count - 1]) ||
				   kinds[0] != DTK_STRING;
	return compat_decode_time((time_only ? DecodeTimeOnly : DecodeDateTime), fields, kinds, count, &kind, &parts, &fraction,
							  &zone) == 0;
}

/* Prose that only mentions "today" is no time, and may well stand beside one in a JSON document. */
static bool
is_relative_time(const char *text)
{
	return has_relative_word(text) && (is_valid_time(text, false) || is_valid_time(text, true));
}

/* Undo, in place, the backslash escapes by which JSON or an array can write letters and spaces. */
static void
remove_escapes(char *text, bool is_json)
{
	char *to = text;

	for (const char *from = text; *from != '\0'; from++)
	{
		if (*from != '\\')
			*to++ = *from;
		else if (is_json && strncmp(from, "\\u00", 4) == 0 && strspn(from + 4, "0123456789abcdefABCDEF") >= 2)
		{
			hex_decode(from + 4, 2, to);
			to += *to != '\0';
			from += 5;
		}
		else if (is_json && from[1] != '\0' && strchr("nrtf", from[1]) != NULL)
		{
			*to++ = ' ';
			from++;
		}
	}
	*to = '\0';
}

/* The first relative time in the text form of a value, or NULL. */
static const char *
find_relative_time(Datum value, Oid type)
{
	char *string;
	char *rest;

	if (type == TEXTOID)
		string = TextDatumGetCString(value);
	else
	{
		Oid output;
		bool is_varlena;

		getTypeOutputInfo(type, &output, &is_varlena);
		string = OidOutputFunctionCall(output, value);
	}
	if (strchr(string, '\\') != NULL)
		remove_escapes(string, type == JSONOID || type == JSONBOID);
	if (!has_relative_word(string))
		return NULL;
	for (const char *part = strtok_r(string, VALUE_DELIMITERS, &rest); part != NULL; part = strtok_r(NULL, VALUE_DELIMITERS, &rest))
		if (is_relative_time(part))
			return part;
	return NULL;
}

/* SQL: _require_fixed_time(anyelement) returns its argument, unless that has a relative time in it. */
Datum
dt_require_fixed_time(PG_FUNCTION_ARGS)
{
	const char *relative = find_relative_time(PG_GETARG_DATUM(0), get_fn_expr_argtype(fcinfo->flinfo, 0));

	if (relative != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_RELATIVE_TIME),
				 errmsg("the query converts the text \"%s\" to a time, which moves with the clock", relative)));
	PG_RETURN_DATUM(PG_GETARG_DATUM(0));
}

static bool
is_time_type(Oid type)
{
	return type == DATEOID || type == TIMEOID || type == TIMETZOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

static bool holds_time(Oid type);

static bool
any_holds_time(List *types)
{
	ListCell *cell;

	foreach(cell, types)
		if (holds_time(lfirst_oid(cell)))
			return true;
	return false;
}

/* Is the type a date or time, or does it contain one at any depth? */
static bool
holds_time(Oid type)
{
	List *parts = NIL;

	check_stack_depth();
	if (!OidIsValid(type))
		return false;
	type = getBaseType(type);
	if (get_typtype(type) == TYPTYPE_COMPOSITE)
	{
		TupleDesc desc = lookup_rowtype_tupdesc(type, -1);

		for (int i = 0; i < desc->natts; i++)
			parts = lappend_oid(parts, TupleDescAttr(desc, i)->atttypid);
		ReleaseTupleDesc(desc);
	}
	else
		parts = list_make3_oid(get_element_type(type), get_range_subtype(type), get_multirange_range(type));
	return is_time_type(type) || any_holds_time(parts);
}

static bool
is_relative_constant(const Const *constant)
{
	return !constant->constisnull && find_relative_time(constant->constvalue, constant->consttype) != NULL;
}

bool
timetext_is_clock(const Node *node)
{
	const Expr *input;

	if (!IsA(node, CoerceViaIO) || !is_time_type(((const CoerceViaIO *) node)->resulttype))
		return false;
	input = expr_strip_relabel(((const CoerceViaIO *) node)->arg);
	return IsA(input, Const) && is_relative_constant((const Const *) input);
}

/*
 * Return pointers to those arguments of a call that the function may parse as times.
 * Built-in functions parse only cstring and JSON in that way.  Others, such as the
 * extension's sf_ functions, may parse text too.
 */
static List *
parsed_arguments(FuncExpr *call)
{
	List *places = NIL;
	ListCell *cell;

	if (func_volatile(call->funcid) == PROVOLATILE_IMMUTABLE)
		return NIL;
	foreach(cell, call->args)
	{
		Oid type = exprType(lfirst(cell));

		if (type == CSTRINGOID || type == JSONOID || type == JSONBOID || (type == TEXTOID && call->funcid >= FirstNormalObjectId))
			places = lappend(places, IsA(lfirst(cell), NamedArgExpr) ? (void *) &lfirst_node(NamedArgExpr, cell)->arg
																	 : (void *) &lfirst(cell));
	}
	return places;
}

/* Pointers to the fields of a node that hold the expressions which it converts to times. */
static List *
converted_inputs(Node *node)
{
	if (IsA(node, CoerceViaIO) && holds_time(exprType(node)))
		return list_make1(&((CoerceViaIO *) node)->arg);
	if (IsA(node, FuncExpr) && holds_time(exprType(node)))
		return parsed_arguments((FuncExpr *) node);
	if (IsA(node, RangeTblFunction) && any_holds_time(((RangeTblFunction *) node)->funccoltypes) &&
		IsA(((RangeTblFunction *) node)->funcexpr, FuncExpr))
		return parsed_arguments((FuncExpr *) ((RangeTblFunction *) node)->funcexpr);
	if (IsA(node, TableFunc) && any_holds_time(((TableFunc *) node)->coltypes) &&
		exprType(((TableFunc *) node)->docexpr) == XMLOID)
		return list_make1(&((TableFunc *) node)->docexpr);
#if PG_VERSION_NUM >= 170000
	if (IsA(node, JsonExpr) && holds_time(exprType(node)))
		return list_make1(&((JsonExpr *) node)->formatted_expr);
#endif
	return NIL;
}

static bool
may_be_relative(const Node *input)
{
	return !IsA(input, Const) || is_relative_constant((const Const *) input);
}

static bool
needs_check(Node *node, void *arg)
{
	ListCell *cell;

	foreach(cell, converted_inputs(node))
		if (may_be_relative(*(Node **) lfirst(cell)))
			return true;
	return false;
}

bool
timetext_is_converted(const Query *query)
{
	return expr_any(query, needs_check, NULL);
}

/* An ExprTest that wraps each input which may be relative in a call of the checking function, in place. */
static bool
add_checks(Node *node, void *function)
{
	ListCell *cell;

	foreach(cell, converted_inputs(node))
	{
		Node **input = lfirst(cell);

		if (may_be_relative(*input) && !(IsA(*input, FuncExpr) && ((FuncExpr *) *input)->funcid == *(Oid *) function))
			*input = (Node *) makeFuncExpr(*(Oid *) function, exprType(*input), list_make1(*input), exprCollation(*input),
										   exprCollation(*input), COERCE_EXPLICIT_CALL);
	}
	return false;
}

Query *
timetext_add_checks(const Query *query)
{
	const Oid argument_type = ANYELEMENTOID;
	Oid function = LookupFuncName(list_make2(makeString("dynamic_tables"), makeString("_require_fixed_time")), 1,
								  &argument_type, true);
	Query *checked = copyObject(unconstify(Query *, query));

	/* The function is missing until the extension is updated. */
	if (OidIsValid(function))
		expr_any(checked, add_checks, &function);
	return checked;
}
