/*
 * json.c
 *	  Read parts of a JSON value, and write its text.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/json.h"

#include "util/json.h"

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
	return json_is(value, "string") ? pnstrdup(value->val.string.val, value->val.string.len) : NULL;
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

void
json_append(StringInfo items, const char *key, const char *json)
{
	if (items->len > 0)
		appendStringInfoString(items, ", ");
	if (key != NULL)
		appendStringInfo(items, "%s: ", json_quoted(key));
	appendStringInfoString(items, json);
}
