/*
 * json.c
 *	  Read JSON, and write its text.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/jsonfuncs.h"

#include "compat.h"
#include "util/json.h"

/* The state of json_scan_object(), for the callbacks of PostgreSQL's parser. */
typedef struct JsonObjectScan
{
	ScannedJsonField field; /* the current field of the outermost object */
	JsonLexContext *lexer;
	JsonFieldCallback callback;
	void *arg;
} JsonObjectScan;

Json *
json_of(Jsonb *jsonb)
{
	Json *value = palloc(sizeof(Json));

	if (!JsonbExtractScalar(&jsonb->root, value))
		JsonbToJsonbValue(jsonb, value);
	return value;
}

Json *
json_read(const char *text)
{
	return json_of(DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(text))));
}

char *
json_text(const Json *value)
{
	Jsonb *jsonb = JsonbValueToJsonb((Json *) value);

	return JsonbToCString(NULL, &jsonb->root, (int) VARSIZE(jsonb));
}

char *
json_quoted(const char *string)
{
	StringInfo quoted = makeStringInfo();

	escape_json(quoted, string);
	return quoted->data;
}

const char *
json_type(const Json *value)
{
	return value != NULL ? JsonbTypeName((Json *) value) : "";
}

bool
json_is(const Json *value, const char *type)
{
	return strcmp(json_type(value), type) == 0;
}

Json *
json_member(const Json *object, const char *key)
{
	if (!json_is(object, "object"))
		return NULL;
	return getKeyJsonValueFromContainer(object->val.binary.data, key, (int) strlen(key), NULL);
}

List *
json_members(const Json *object)
{
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	List *members = NIL;
	Json key;

	if (!json_is(object, "object"))
		return NIL;
	iterator = JsonbIteratorInit(object->val.binary.data);
	while ((token = JsonbIteratorNext(&iterator, &key, true)) != WJB_DONE)
	{
		JsonMember *member;

		if (token != WJB_KEY)
			continue;
		member = palloc(sizeof(JsonMember));
		*member = (JsonMember){json_string(&key), palloc(sizeof(Json))};
		JsonbIteratorNext(&iterator, member->value, true);
		members = lappend(members, member);
	}
	return members;
}

List *
json_elements(const Json *array)
{
	List *elements = NIL;

	if (json_is(array, "array"))
		for (uint32 i = 0; i < JsonContainerSize(array->val.binary.data); i++)
			elements = lappend(elements, getIthJsonbValueFromContainer(array->val.binary.data, i));
	return elements;
}

Json *
json_first(const Json *array)
{
	return json_is(array, "array") ? getIthJsonbValueFromContainer(array->val.binary.data, 0) : NULL;
}

char *
json_string(const Json *value)
{
	return value != NULL && value->type == jbvString ? pnstrdup(value->val.string.val, value->val.string.len) : NULL;
}

double
json_number(const Json *value)
{
	if (!json_is(value, "number"))
		return 0;
	return DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, NumericGetDatum(value->val.numeric)));
}

bool
json_is_true(const Json *value)
{
	return json_is(value, "boolean") && value->val.boolean;
}

static CompatJsonResult
on_field_start(void *arg, char *name, bool isnull)
{
	JsonObjectScan *scan = arg;

	if (scan->lexer->lex_level == 1)
	{
		scan->field.start = scan->lexer->token_start;
		scan->field.first_token = scan->lexer->token_type;
	}
	COMPAT_JSON_CONTINUE;
}

static CompatJsonResult
on_scalar(void *arg, char *token, JsonTokenType type)
{
	((JsonObjectScan *) arg)->field.scalar = token;
	COMPAT_JSON_CONTINUE;
}

static CompatJsonResult
on_field_end(void *arg, char *name, bool isnull)
{
	JsonObjectScan *scan = arg;

	if (scan->lexer->lex_level == 1)
	{
		scan->field.name = name;
		scan->field.end = scan->lexer->prev_token_terminator;
		scan->callback(&scan->field, scan->arg);
	}
	COMPAT_JSON_CONTINUE;
}

void
json_scan_object(const char *text, int length, JsonFieldCallback callback, void *arg)
{
	JsonObjectScan scan = {.lexer = compat_json_lexer(text, length, GetDatabaseEncoding()), .callback = callback, .arg = arg};
	JsonSemAction actions = {.semstate = &scan,
							 .object_field_start = on_field_start,
							 .object_field_end = on_field_end,
							 .scalar = on_scalar};

	pg_parse_json_or_ereport(scan.lexer, &actions);
}

void
json_append(StringInfo items, const char *key, const char *json)
{
	if (items->len > 0)
		appendStringInfoString(items, ", ");
	if (key != NULL)
		appendStringInfo(items, "%s: ", json_quoted(key));
	appendStringInfoString(items, json);
}
