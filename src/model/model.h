/*
 * model.h
 *	  Models: named addresses of OpenAI-compatible servers.
 */
#ifndef DT_MODEL_MODEL_H
#define DT_MODEL_MODEL_H

#include "datatype/timestamp.h"

#include "catalog/foreign_server.h"

typedef struct Model
{
	Oid oid;
	const char *name;
	const char *url;
	const char *id; /* by which its server knows it */

	/* Where its key is, if it has one. */
	Oid key_id;
	const char *key_file;

	int timeout_ms;
	int max_retries;
	int max_concurrency;
	int max_calls; /* in one refresh */
	int max_tokens;
	int max_reply_bytes;
	bool fails; /* a row's permanent failure is an error rather than NULL */
} Model;

extern const ServerKind model_kind;

extern char *model_parse_name(const char *text);

/* model_open() requires USAGE of the current user.  Both take a parsed name. */
extern Model *model_open(const char *name);
extern Model *model_read(const char *name);

/* NULL if it has none. */
extern char *model_key(const Model *model);

/* Differs between models that might answer differently under one name. */
extern int64 model_stamp(const Model *model);

/* In milliseconds.  Raises an error unless it will do for a timeout. */
extern int model_timeout(const Interval *timeout);

/* Does this value of on_error say to fail? */
extern bool model_parse_on_error(const char *value);

#endif
