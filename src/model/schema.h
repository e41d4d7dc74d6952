/*
 * schema.h
 *	  Check a value against a JSON schema.
 */
#ifndef DT_MODEL_SCHEMA_H
#define DT_MODEL_SCHEMA_H

#include "util/json.h"

/* Where and how the value breaks the schema, or NULL if it fits.  The text never quotes the value. */
extern const char *schema_violation(const Json *schema, const Json *value);

#endif
