/*
 * schema.c
 *	  Check a value against a JSON schema.
 *
 * A server may ignore the schema that it was sent.  Only the keywords that decide a value's shape
 * are checked, since a cast or a join may rely on those.  The check functions return a description
 * of the first violation, and the broken_ functions its keyword; NULL means that there is none.
 */
#include "postgres.h"

#include <math.h>

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "model/schema.h"

/* Where the check has come to. */
typedef struct SchemaPosition
{
	const Json *root; /* the whole schema, for references */
	const char *path; /* of the current value, such as $.items[2] */
} SchemaPosition;

static const char *check(SchemaPosition position, const Json *schema, const Json *value);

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

/* Has the value this type, or one of an array of types? */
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

/* Check a number, a length or a count against the two keywords named "least" and "most". */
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

/* How many of an array of schemas the value fits. */
static int
count_matching(SchemaPosition position, const Json *schemas, const Json *value)
{
	int count = 0;
	ListCell *cell;

	foreach(cell, json_elements(schemas))
		count += check(position, lfirst(cell), value) == NULL;
	return count;
}

static const char *
broken_choice(SchemaPosition position, const Json *schema, const Json *value)
{
	const Json *keyword;

	if ((keyword = json_member(schema, "type")) != NULL && !has_type(value, keyword))
		return "type";
	if ((keyword = json_member(schema, "enum")) != NULL && !is_among(value, json_elements(keyword)))
		return "enum";
	if ((keyword = json_member(schema, "const")) != NULL && !are_equal(value, keyword))
		return "const";
	if ((keyword = json_member(schema, "anyOf")) != NULL && count_matching(position, keyword, value) == 0)
		return "anyOf";
	if ((keyword = json_member(schema, "oneOf")) != NULL && count_matching(position, keyword, value) != 1)
		return "oneOf";
	if ((keyword = json_member(schema, "allOf")) != NULL &&
		count_matching(position, keyword, value) != list_length(json_elements(keyword)))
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

/* A key that the schema does not name is shown as "*" in the path, as it may be the user's data. */
static const char *
check_object(SchemaPosition position, const Json *schema, const Json *object)
{
	const char *violation = NULL;
	ListCell *cell;

	foreach(cell, json_elements(json_member(schema, "required")))
		if (json_is(lfirst(cell), "string") && json_member(object, json_string(lfirst(cell))) == NULL)
			return psprintf("%s lacks %s", position.path, json_text(lfirst(cell)));
	foreach(cell, json_members(object))
	{
		const JsonMember *member = lfirst(cell);
		const Json *property = json_member(json_member(schema, "properties"), member->key);

		violation = check((SchemaPosition){position.root, psprintf("%s.%s", position.path, property != NULL ? member->key : "*")},
						  property != NULL ? property : json_member(schema, "additionalProperties"), member->value);
		if (violation != NULL)
			break;
	}
	return violation;
}

static const char *
check_array(SchemaPosition position, const Json *schema, const Json *array)
{
	List *leading = json_elements(json_member(schema, "prefixItems"));
	const char *violation = NULL;
	ListCell *cell;

	foreach(cell, json_elements(array))
	{
		int index = foreach_current_index(cell);

		violation = check((SchemaPosition){position.root, psprintf("%s[%d]", position.path, index)},
						  index < list_length(leading) ? list_nth(leading, index) : json_member(schema, "items"), lfirst(cell));
		if (violation != NULL)
			break;
	}
	return violation;
}

/*
 * The schema that a "$ref" such as "#/$defs/address" names, or NULL.  References to other
 * documents are not followed.
 */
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
check(SchemaPosition position, const Json *schema, const Json *value)
{
	const char *broken;
	const char *violation;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (json_is(schema, "boolean") && !json_is_true(schema))
		return psprintf("%s is not allowed", position.path);
	if (!json_is(schema, "object"))
		return NULL;

	broken = broken_choice(position, schema, value);
	if (broken != NULL || (broken = broken_size(schema, value)) != NULL)
		return psprintf("%s breaks \"%s\"", position.path, broken);
	violation = json_is(value, "object") ? check_object(position, schema, value) : check_array(position, schema, value);
	if (violation != NULL)
		return violation;
	return check(position, referenced(position.root, json_string(json_member(schema, "$ref"))), value);
}

const char *
schema_violation(const Json *schema, const Json *value)
{
	return check((SchemaPosition){schema, "$"}, schema, value);
}
