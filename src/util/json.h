/*
 * json.h
 *	  Read JSON, and write its text.
 *
 * Most callers parse a text into a Json value, and then pick out its parts.  The functions
 * that pick a part accept NULL, or a value of another type than they expect, and then return
 * NULL, NIL, 0 or false.  So calls can be nested without a check at each level.
 *
 * json_scan_object() is for loading many rows.  It builds no jsonb.
 */
#ifndef DT_UTIL_JSON_H
#define DT_UTIL_JSON_H

#include "common/jsonapi.h"
#include "lib/stringinfo.h"
#include "nodes/pg_list.h"
#include "utils/jsonb.h"

/* A JSON value of any type.  It points into the jsonb that it was read from. */
typedef JsonbValue Json;

/* One key of an object, with its value. */
typedef struct JsonMember
{
	char *key;
	Json *value;
} JsonMember;

/* One key of an object, with its value, as json_scan_object() finds them in the text. */
typedef struct ScannedJsonField
{
	const char *name;
	JsonTokenType first_token; /* of the value, which tells its type */
	const char *scalar;		   /* the value without quotes or escapes, unless it is an object or an array */

	/* The value as it is written.  "end" points just past it. */
	const char *start;
	const char *end;
} ScannedJsonField;

typedef void (*JsonFieldCallback)(const ScannedJsonField *field, void *arg);

extern Json *json_of(Jsonb *jsonb);

/* Raises the errors of jsonb's input function. */
extern Json *json_read(const char *text);

/* The value as jsonb prints it. */
extern char *json_text(const Json *value);

/* A C string as a JSON string, with quotes and escapes. */
extern char *json_quoted(const char *string);

/* The value's type as jsonb_typeof() names it, or "" for NULL. */
extern const char *json_type(const Json *value);
extern bool json_is(const Json *value, const char *type);

/* The value of an object's key, or NULL if the object lacks the key. */
extern Json *json_member(const Json *object, const char *key);

/* An object's JsonMembers, in jsonb's order: shorter keys first.  A repeated key has its last value. */
extern List *json_members(const Json *object);

/* An array's elements, as Json values; and only the first of them. */
extern List *json_elements(const Json *array);
extern Json *json_first(const Json *array);

extern char *json_string(const Json *value);
extern double json_number(const Json *value);
extern bool json_is_true(const Json *value);

/*
 * Call a function for each field of the outermost object in a text, in the order that they are
 * written in, repeated keys included.  The text is in the database's encoding and need not end
 * in a zero byte.  Bad syntax raises an error when the parser reaches it, so the callback may
 * have run by then.  The caller must check that the text is an object: any other value has no
 * fields.
 */
extern void json_scan_object(const char *text, int length, JsonFieldCallback callback, void *arg);

/*
 * Add the text of a value to the comma-separated items of an array or, with a key, of an
 * object.  The caller writes the brackets or braces.
 */
extern void json_append(StringInfo items, const char *key, const char *json);

#endif
