/*
 * schema.c
 *	  Check a value against a JSON schema.
 *
 * A server may ignore the schema that it was sent.  The keywords checked are
 * those that decide a value's shape, on which a cast or a join may rely.
 */
#include "postgres.h"

#include <math.h>

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "model/schema.h"

typedef struct Place
{
	const Json *root; /* of the schema */
	const char *path; /* of the value */
} Place;

static const char *check(Place place, const Json *schema, const Json *value);

static bool
are_equal(const Json *left, const Json *right)
{
	return compareJsonbContainers(&JsonbValueToJsonb((Json *) left)->root, &JsonbValueToJsonb((Json *) right)->root) == 0;
}

static bool
is_among(const Json *value, List *values)
{
	ListCell *cell;

	foreach(cell, values)
		if (are_equal(value, lfirst(cell)))
			return true;
	return false;
}

static bool
has_type(const Json *value, const Json *type)
{
	const char *name = json_string(type);
	ListCell *cell;

	foreach(cell, json_elements(type))
		if (has_type(value, lfirst(cell)))
			return true;
	if (name != NULL && strcmp(name, "integer") == 0)
		return json_is(value, "number") && floor(json_number(value)) == json_number(value);
	return name != NULL && json_is(value, name);
}

/* The keyword that a number, a length or a count breaks; or NULL. */
static const char *
broken_bound(const Json *schema, const char *least, const char *most, double measure, bool exclusive)
{
	const Json *lower = json_member(schema, least);
	const Json *upper = json_member(schema, most);

	if (json_is(lower, "number") && (exclusive ? measure <= json_number(lower) : measure < json_number(lower)))
		return least;
	if (json_is(upper, "number") && (exclusive ? measure >= json_number(upper) : measure > json_number(upper)))
		return most;
	return NULL;
}

static int
count_matching(Place place, const Json *schemas, const Json *value)
{
	int count = 0;
	ListCell *cell;

	foreach(cell, json_elements(schemas))
		count += check(place, lfirst(cell), value) == NULL;
	return count;
}

static const char *
broken_choice(Place place, const Json *schema, const Json *value)
{
	const Json *keyword;

	if ((keyword = json_member(schema, "type")) != NULL && !has_type(value, keyword))
		return "type";
	if ((keyword = json_member(schema, "enum")) != NULL && !is_among(value, json_elements(keyword)))
		return "enum";
	if ((keyword = json_member(schema, "const")) != NULL && !are_equal(value, keyword))
		return "const";
	if ((keyword = json_member(schema, "anyOf")) != NULL && count_matching(place, keyword, value) == 0)
		return "anyOf";
	if ((keyword = json_member(schema, "oneOf")) != NULL && count_matching(place, keyword, value) != 1)
		return "oneOf";
	if ((keyword = json_member(schema, "allOf")) != NULL &&
		count_matching(place, keyword, value) != list_length(json_elements(keyword)))
		return "allOf";
	return NULL;
}

static const char *
broken_size(const Json *schema, const Json *value)
{
	const char *broken;

	if (json_is(value, "string"))
		return broken_bound(schema, "minLength", "maxLength", pg_mbstrlen(json_string(value)), false);
	if (json_is(value, "array"))
		return broken_bound(schema, "minItems", "maxItems", JsonContainerSize(value->val.binary.data), false);
	if (!json_is(value, "number"))
		return NULL;
	broken = broken_bound(schema, "minimum", "maximum", json_number(value), false);
	return broken != NULL ? broken : broken_bound(schema, "exclusiveMinimum", "exclusiveMaximum", json_number(value), true);
}

static const char *
check_object(Place place, const Json *schema, const Json *object)
{
	const char *violation = NULL;
	ListCell *cell;

	foreach(cell, json_elements(json_member(schema, "required")))
		if (json_is(lfirst(cell), "string") && json_member(object, json_string(lfirst(cell))) == NULL)
			return psprintf("%s lacks %s", place.path, json_text(lfirst(cell)));
	foreach(cell, json_members(object))
	{
		const JsonMember *member = lfirst(cell);
		const Json *property = json_member(json_member(schema, "properties"), member->key);

		violation = check((Place){place.root, psprintf("%s.%s", place.path, property != NULL ? member->key : "*")},
						  property != NULL ? property : json_member(schema, "additionalProperties"), member->value);
		if (violation != NULL)
			break;
	}
	return violation;
}

static const char *
check_array(Place place, const Json *schema, const Json *array)
{
	List *leading = json_elements(json_member(schema, "prefixItems"));
	const char *violation = NULL;
	ListCell *cell;

	foreach(cell, json_elements(array))
	{
		int index = foreach_current_index(cell);

		violation = check((Place){place.root, psprintf("%s[%d]", place.path, index)},
						  index < list_length(leading) ? list_nth(leading, index) : json_member(schema, "items"), lfirst(cell));
		if (violation != NULL)
			break;
	}
	return violation;
}

/* Only a reference within the schema, such as "#/$defs/address", is followed. */
static const Json *
referenced(const Json *root, char *reference)
{
	char *rest;

	if (reference == NULL || reference[0] != '#')
		return NULL;
	for (char *key = strtok_r(reference + 1, "/", &rest); key != NULL; key = strtok_r(NULL, "/", &rest))
		root = json_member(root, key);
	return root;
}

static const char *
check(Place place, const Json *schema, const Json *value)
{
	const char *broken;
	const char *violation;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (json_is(schema, "boolean") && !json_is_true(schema))
		return psprintf("%s is not allowed", place.path);
	if (!json_is(schema, "object"))
		return NULL;

	broken = broken_choice(place, schema, value);
	if (broken != NULL || (broken = broken_size(schema, value)) != NULL)
		return psprintf("%s breaks \"%s\"", place.path, broken);
	violation = json_is(value, "object") ? check_object(place, schema, value) : check_array(place, schema, value);
	if (violation != NULL)
		return violation;
	return check(place, referenced(place.root, json_string(json_member(schema, "$ref"))), value);
}

const char *
schema_violation(const Json *schema, const Json *value)
{
	return check((Place){schema, "$"}, schema, value);
}
