/*
 * json.h
 *	  Read parts of a JSON value, and write its text.
 *
 * The readers take a NULL, or a value of another type, as having nothing.
 */
#ifndef DT_UTIL_JSON_H
#define DT_UTIL_JSON_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"
#include "utils/jsonb.h"

typedef JsonbValue Json;

typedef struct JsonMember
{
	char *key;
	Json *value;
} JsonMember;

extern Json *json_of(Jsonb *jsonb);
extern Json *json_read(const char *text);
extern char *json_text(const Json *value);
extern char *json_quoted(const char *string);

/* As jsonb_typeof() names it; "" for NULL. */
extern const char *json_type(const Json *value);
extern bool json_is(const Json *value, const char *type);

extern Json *json_member(const Json *object, const char *key);
extern List *json_members(const Json *object);
extern List *json_elements(const Json *array);
extern Json *json_first(const Json *array);
extern char *json_string(const Json *value);
extern double json_number(const Json *value);
extern bool json_is_true(const Json *value);

/* Append to the inside of an array or, with a key, of an object. */
extern void json_append(StringInfo items, const char *key, const char *json);

#endif
