/*
 * constructors.c
 *	  The translations of functions that a template cannot express.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_extension.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"

#include "snowflake/query/query.h"

/* OBJECT_CONSTRUCT(*) has each column under its name as Snowflake stores it. */
static void
expand_star(ScriptCall *call)
{
	List *columns = probe_columns(call->scope);
	TokenSpan span = call->arguments[0].span;
	ListCell *cell;

	if (columns == NIL)
		sf_refuse(call->token, "OBJECT_CONSTRUCT(*) on a table that does not exist yet", "List the keys and values.");
	call->arguments = palloc(2 * list_length(columns) * sizeof(SqlFragment));
	call->count = 0;
	foreach(cell, columns)
	{
		const char *name = ((ProbedColumn *) lfirst(cell))->name;

		call->arguments[call->count++] = (SqlFragment){sql_literal(asc_toupper(name, strlen(name))), VALUE_STRING, span};
		call->arguments[call->count++] = (SqlFragment){sql_name(name), VALUE_UNKNOWN, span};
	}
}

/* OBJECT_CONSTRUCT.  A pair whose value is SQL's NULL is left out, but a pair with JSON's null stays. */
const char *
build_object(ScriptCall *call)
{
	StringInfoData lists[2];

	if (call->count == 1 && span_at(call->arguments[0].span, "*"))
		expand_star(call);
	if (call->count % 2 != 0)
		sf_error(call->token, ERRCODE_INVALID_PARAMETER_VALUE, "an object needs a value for each key", NULL);
	if (call->count == 0)
		return "'{}'::jsonb";
	initStringInfo(&lists[0]);
	initStringInfo(&lists[1]);
	for (int i = 0; i < call->count; i++)
		sql_add_item(&lists[i % 2], ", ", convert_expr(call->scope, call->arguments[i], i % 2 == 0 ? 'T' : 'v').sql);
	return psprintf(SF "object(ARRAY[%s], ARRAY[%s])", lists[0].data, lists[1].data);
}

/* CONCAT and CONCAT_WS.  Unlike in PostgreSQL, any NULL makes the result NULL. */
const char *
build_concat(ScriptCall *call)
{
	bool has_separator = strcmp(call->name, "concat_ws") == 0;
	const char *separator = has_separator ? psprintf(" || %s || ", expression_operand(&call->arguments[0])) : " || ";
	StringInfoData out;

	initStringInfo(&out);
	for (int i = has_separator; i < call->count; i++)
		appendStringInfo(&out, "%s%s", out.len > 0 ? scope_repeat(call->scope, call->token, separator) : "",
						 expression_operand(&call->arguments[i]));
	return psprintf("(%s)", out.data);
}

/* Unlike CASE, DECODE matches NULL with NULL. */
const char *
build_decode(ScriptCall *call)
{
	const char *subject = expression_operand(&call->arguments[0]);
	StringInfoData out;
	int i;

	initStringInfo(&out);
	for (i = 1; i + 1 < call->count; i += 2)
		appendStringInfo(&out, " WHEN %s IS NOT DISTINCT FROM %s THEN %s", scope_repeat(call->scope, call->token, subject),
						 expression_operand(&call->arguments[i]), call->arguments[i + 1].sql);
	if (i < call->count)
		appendStringInfo(&out, " ELSE %s", call->arguments[i].sql);
	return psprintf("CASE%s END", out.data);
}

static SqlFragment
parse_with_format(ScriptCall *call, SqlType type, bool is_try)
{
	const char *function = type.class == TYPE_TIME ? "to_timestamp" : "to_number";
	SqlFragment value = call->arguments[0];

	call->arguments[0] = convert_expr(call->scope, value, 'T');
	call->arguments[1] = convert_expr(call->scope, call->arguments[1], 'f');
	value.sql = call_expand(call, psprintf("%s%s($1, $2)", is_try ? SF "try_" : "", function));
	return (SqlFragment){.sql = value.sql, .kind = type.class == TYPE_TIME ? VALUE_TIME : VALUE_PLAIN, .span = value.span};
}

/* TO_type and TRY_TO_type, with any format, and any precision or scale. */
const char *
build_conversion(ScriptCall *call)
{
	bool is_try = strncmp(call->name, "try_", 4) == 0;
	const char *target = strstr(call->name, "to_") != NULL ? strstr(call->name, "to_") + 3 : call->name;
	bool is_decimal = strcmp(target, "number") == 0 || strcmp(target, "decimal") == 0 || strcmp(target, "numeric") == 0;
	SqlType type = type_named(is_decimal ? "number" : target);
	SqlFragment value = call->arguments[0];
	int next = 1;

	if (call->count > 1 && call->arguments[1].kind != VALUE_NUMBER)
	{
		next++;
		if (call->arguments[1].kind != VALUE_STRING || pg_strcasecmp(call->arguments[1].span.first->value, "auto") != 0)
			value = parse_with_format(call, type, is_try);
	}
	if (next < call->count && is_decimal)
		type.sql = psprintf("numeric(%s, %s)", call->arguments[next].sql,
							next + 1 < call->count ? call->arguments[next + 1].sql : "0");
	else if (next < call->count)
	{
		call->arguments[0] = convert_expr(call->scope, value, 'N');
		value = (SqlFragment){.sql = call_expand(call, SF "epoch_text($1, $2)"), .kind = VALUE_PLAIN, .span = value.span};
	}
	return (is_try && value.kind != VALUE_TIME ? type_try_cast : type_cast)(call->scope, value, type).sql;
}

const char *
build_sequence(ScriptCall *call)
{
	if (call->scope->has_generator)
		return "\"generator$\"";
	call->scope->calls |= CALLS_WINDOW;
	return "(row_number() OVER () - 1)";
}

/*
 * UNIFORM gives whole numbers, unless a bound has a fraction.  Its third argument, the generator,
 * is not used.
 */
const char *
build_uniform(ScriptCall *call)
{
	for (int i = 0; i < 2; i++)
		for (const Token *token = call->arguments[i].span.first; token < call->arguments[i].span.end; token++)
			if ((token->kind == TOKEN_NUMBER && strchr(token->value, '.') != NULL) || token_is(token, "float|double"))
				return call_expand(call, "($1 + random() * ($2 - $1))");
	return call_expand(call, SF "uniform($1, $2)");
}

static const char *
extension_schema(void)
{
	Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	Oid schema = InvalidOid;
	HeapTuple row;

	while ((row = systable_getnext(scan)) != NULL)
		if (strcmp(NameStr(((Form_pg_extension) GETSTRUCT(row))->extname), "dynamic_tables") == 0)
			schema = ((Form_pg_extension) GETSTRUCT(row))->extnamespace;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return OidIsValid(schema) ? get_namespace_name(schema) : "public";
}

/*
 * Qualify a SYSTEM$ function.  These lie in the extension's schema, which the script's search path
 * may lack.
 */
const char *
build_system_call(ScriptCall *call)
{
	return psprintf("%s.%s(%s)", sql_name(extension_schema()), call->name, call_expand(call, "$*"));
}
