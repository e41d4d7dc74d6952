/*
 * types.c
 *	  The names of types, and conversions between them.
 *
 * A cast of a VARIANT must take the quotes off a string and make NULL of JSON's
 * null.  Where it is not known whether a value is a VARIANT, it goes through a
 * function that does so for jsonb and returns any other type as it is.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "datatype/timestamp.h"

#include "snowflake/query/query.h"

typedef struct TypeMapping
{
	const char *names;
	TypeClass class;
	const char *bare;	  /* PostgreSQL's name for it; NULL if that is the same as in the script */
	const char *modified; /* the name before a length or precision; NULL to leave that out */
} TypeMapping;

static const TypeMapping type_mappings[] = {
	{"variant|object|map", TYPE_VARIANT, "jsonb"},
	{"array", TYPE_ARRAY, "jsonb"},
	{"number", TYPE_NUMBER, "numeric(38, 0)", "numeric"},
	{"numeric|decimal|dec|double precision|float4|float8|float|real", TYPE_NUMBER},
	{"double", TYPE_NUMBER, "double precision"},
	{"integer|int|bigint|smallint|int2|int4|int8", TYPE_INTEGER},
	{"tinyint|byteint", TYPE_INTEGER, "smallint"},
	{"string|text|nvarchar2|nvarchar|varchar2", TYPE_TEXT, "text", "varchar"},
	{"varchar|character varying|char varying|nchar varying|character|char|nchar", TYPE_TEXT},
	{"boolean|bool", TYPE_BOOLEAN},
	{"binary|varbinary", TYPE_OTHER, "bytea"},
	{"timestamp_ntz|timestampntz|datetime", TYPE_TIME, "timestamp", "timestamp"},
	{"timestamp_ltz|timestampltz|timestamp_tz|timestamp with local time zone", TYPE_TIME, "timestamptz", "timestamptz"},
	{"timestamptz|timestamp|date|time", TYPE_TIME},
	{"bit varying", TYPE_OTHER},
};

static const TypeMapping *
read_type_name(TokenSpan *span)
{
	static const TypeMapping other = {"", TYPE_OTHER};

	for (size_t i = 0; i < lengthof(type_mappings); i++)
		if (span_accept(span, type_mappings[i].names))
			return &type_mappings[i];
	do
		(void) span_expect_name(span);
	while (span_accept(span, "."));
	return &other;
}

static const char *
modified_type(const TypeMapping *mapping, const char *written, TokenSpan modifier)
{
	long number = span_at_kind(modifier, TOKEN_NUMBER) ? strtol(modifier.first->value, NULL, 10) : 0;
	const char *name = mapping->bare != NULL ? mapping->modified : written;

	if (name == NULL)
		return mapping->bare;
	if (mapping->class == TYPE_TEXT && number > MaxAttrSize)
		return "text";
	if (mapping->class == TYPE_TIME && number > MAX_TIMESTAMP_PRECISION)
		return name;
	return psprintf("%s(%s)", name, sql_verbatim(modifier));
}

SqlType
type_read(TokenSpan *span)
{
	const Token *first = span->first;
	const TypeMapping *mapping = read_type_name(span);
	const char *written = sql_verbatim((TokenSpan){first, span->first});
	SqlType type = {mapping->bare != NULL ? mapping->bare : written, mapping->class};
	const Token *suffix;

	if (span_at(*span, "("))
		type.sql = modified_type(mapping, written, span_expect_parentheses(span));
	if (token_is(first, "text") && strcmp(type.sql, "text") == 0)
		type.sql = written;
	suffix = span->first;
	if (type.class == TYPE_TIME && span_accept(span, "with time zone|without time zone"))
		type.sql = psprintf("%s %s", type.sql, sql_verbatim((TokenSpan){suffix, span->first}));
	for (int depth = 1; span_accept(span, "[ ]"); depth++)
	{
		sf_check_nesting(first, depth);
		type = (SqlType){psprintf("%s[]", type.sql), TYPE_OTHER};
	}
	return type;
}

SqlType
type_named(const char *name)
{
	TokenSpan span = split_string(&(Token){.source = "'", .value = name});
	SqlType type = type_read(&span);

	type.sql = sql_unmarked(type.sql);
	return type;
}

static SqlFragment
derived(SqlFragment from, ValueKind kind, const char *sql)
{
	return (SqlFragment){.sql = sql, .kind = kind, .span = from.span, .name = from.name};
}

static SqlFragment
wrapped(SqlFragment value, ValueKind kind, const char *function)
{
	return derived(value, kind, psprintf("%s(%s)", function, value.sql));
}

static SqlFragment
cast_to(SqlFragment value, ValueKind kind, const char *type)
{
	return derived(value, kind, psprintf("%s::%s", expression_operand(&value), type));
}

static SqlFragment
variant_text(SqlFragment value)
{
	return derived(value, VALUE_PLAIN,
				   value.as_text != NULL ? value.as_text : psprintf("(%s #>> '{}')", expression_operand(&value)));
}

/*
 * Prepare a value, which may be a VARIANT, so that PostgreSQL's own cast to a type of this class
 * does the rest.
 */
static SqlFragment
without_variant(ScriptScope *scope, SqlFragment value, TypeClass class)
{
	ValueKind kind = probe_kind(scope, &value);
	bool is_number = class == TYPE_INTEGER || class == TYPE_NUMBER;

	/* A number is a time too: so many seconds since 1970, or fractions of them. */
	if (class == TYPE_TIME && kind != VALUE_TIME && kind != VALUE_NULL &&
		(kind != VALUE_STRING || strspn(value.span.first->value, "0123456789") > 8))
		return wrapped(value, VALUE_PLAIN, SF "moment");
	if (kind == VALUE_UNKNOWN)
		return wrapped(value, VALUE_PLAIN, is_number ? SF "number" : SF "text");
	if (kind == VALUE_VARIANT)
		value = variant_text(value);
	if (class == TYPE_INTEGER && (kind == VALUE_VARIANT || (kind == VALUE_STRING && strchr(value.span.first->value, '.') != NULL)))
		return cast_to(value, VALUE_PLAIN, "numeric");
	return value;
}

static SqlFragment
to_variant(SqlFragment value)
{
	if (value.kind == VALUE_VARIANT)
		return value;
	if (value.kind == VALUE_STRING || value.kind == VALUE_NULL)
		value = cast_to(value, VALUE_PLAIN, "text");
	return wrapped(value, VALUE_VARIANT, "to_jsonb");
}

SqlFragment
type_cast(ScriptScope *scope, SqlFragment value, SqlType type)
{
	if (type.class == TYPE_VARIANT)
		return to_variant(value);
	if (type.class == TYPE_ARRAY)
		return wrapped(to_variant(value), VALUE_VARIANT, SF "array");
	if (type.class == TYPE_OTHER)
		return cast_to(value.kind == VALUE_VARIANT && strstr(type.sql, "json") == NULL ? variant_text(value) : value,
					   VALUE_PLAIN, type.sql);
	return cast_to(without_variant(scope, value, type.class), type.class == TYPE_TIME ? VALUE_TIME : VALUE_PLAIN, type.sql);
}

SqlFragment
type_try_cast(ScriptScope *scope, SqlFragment value, SqlType type)
{
	const char *text = convert_expr(scope, value, 'T').sql;

	return derived(value, type.class == TYPE_TIME ? VALUE_TIME : VALUE_PLAIN,
				   psprintf(SF "try_cast(%s, NULL::%s, %s)::%s", text, type.sql, sql_literal(sql_unmarked(type.sql)), type.sql));
}

static SqlFragment
to_time(ScriptScope *scope, SqlFragment value)
{
	ValueKind kind = probe_kind(scope, &value);

	if (kind == VALUE_STRING || kind == VALUE_NULL)
		return cast_to(value, VALUE_TIME, "timestamp");
	if (kind == VALUE_TIME)
		return value;
	return wrapped(value, VALUE_TIME, SF "timestamp");
}

/*
 * Convert an argument of a function.
 *
 *	a		anything, as it is
 *	c		the same, but of one type with the other arguments that have this letter
 *	t n b	text, a number or a boolean, which changes only a VARIANT
 *	T N i	text, numeric or integer, whatever it was
 *	v		a VARIANT
 *	d		a date, time or timestamp
 *	u		the name of a unit of time
 *	f		a format of a date or a number
 *	r		the name of an object, in a string
 */
SqlFragment
convert_expr(ScriptScope *scope, SqlFragment value, char letter)
{
	bool is_variant = value.kind == VALUE_VARIANT;

	switch (letter)
	{
		case 't':
			return is_variant ? variant_text(value) : value;
		case 'n':
			return is_variant ? cast_to(variant_text(value), VALUE_PLAIN, "numeric") : value;
		case 'b':
			return is_variant ? cast_to(variant_text(value), VALUE_PLAIN, "boolean") : value;
		case 'T':
			if (is_variant || value.kind == VALUE_STRING)
				return convert_expr(scope, value, 't');
			return type_cast(scope, value, (SqlType){"text", TYPE_TEXT});
		case 'N':
			return value.kind == VALUE_NUMBER ? value : type_cast(scope, value, (SqlType){"numeric", TYPE_NUMBER});
		case 'i':
			return value.kind == VALUE_NUMBER ? value : type_cast(scope, value, (SqlType){"integer", TYPE_INTEGER});
		case 'v':
			return to_variant(value);
		case 'd':
			return to_time(scope, value);
		case 'u':
			return derived(value, VALUE_PLAIN, datetime_unit(&value));
		case 'f':
			return derived(value, VALUE_PLAIN, datetime_format(&value));
		case 'r':
			if (value.kind != VALUE_STRING || span_length(value.span) != 1)
				return value;
			return derived(value, VALUE_STRING, name_literal(name_parse(value.span.first, value.span.first->value)));
		default:
			return value;
	}
}
