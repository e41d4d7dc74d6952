/*
 * label.h
 *	  Security labels that hold a JSON object of strings.
 *
 * The extension keeps what users declare in security labels, which pg_dump carries.  Each key
 * and its value is an "entry".  The key "format_version" is reserved.  A label that lacks it
 * has version 1, which is the only version so far.
 *
 * A task or a pipe has no PostgreSQL object of its own to bear a label.  Its "carrier" is a
 * function without arguments that is created for that purpose.
 */
#ifndef DT_CATALOG_LABEL_H
#define DT_CATALOG_LABEL_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

/*
 * Parse a label into a DefElem for each entry, in the order of json_members() and without
 * "format_version".  The result is the caller's own copy.  Raises an error if the label is not
 * an object of strings, or has an unknown version.
 */
extern List *label_parse(const char *label);

/* Raise the error for an invalid label.  "cause" is a whole sentence, and becomes the detail. */
extern void label_refuse(const char *cause);

/* If the key begins with the prefix, return a pointer to the remainder of the key; otherwise NULL. */
extern char *label_key_after(char *key, const char *prefix);

/*
 * Build a label in an empty StringInfo.  label_append() adds an entry, unless the value is
 * NULL.  label_finish() returns the text, or NULL if there is no entry.
 */
extern void label_append(StringInfo label, const char *prefix, const char *key, const char *value);
extern char *label_finish(StringInfo label);

/* The OIDs of the objects in a system catalog that have a label of this provider, in order. */
extern List *label_objects(Oid catalog, const char *provider);

/*
 * The name of a carrier, or of another object that belongs to a task or a pipe: the prefix,
 * and then the name that the user gave.  If that would be too long for an identifier, the end
 * is replaced by a hash of the user's name.
 */
extern char *label_carrier_name(const char *prefix, const char *name);

/* The OID of the carrier function in a schema, or InvalidOid if there is none. */
extern Oid label_carrier_function(Oid schema, const char *prefix, const char *name);

#endif
