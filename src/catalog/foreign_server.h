/*
 * foreign_server.h
 *	  Objects of a whole database, each stored as a foreign server.
 *
 * Warehouses, notification integrations and models belong to no schema.  Each is stored as a
 * foreign server, and each kind has its own foreign-data wrapper, whose validator checks the
 * options.  PostgreSQL then provides the name, the owner, the USAGE privilege, comments and
 * dumps.  USAGE on the wrapper is the right to create an object of that kind.
 */
#ifndef DT_CATALOG_FOREIGN_SERVER_H
#define DT_CATALOG_FOREIGN_SERVER_H

#include "fmgr.h"
#include "foreign/foreign.h"

/* One kind of such objects. */
typedef struct ServerKind
{
	const char *noun;	 /* what messages call an object of the kind */
	const char *wrapper; /* the foreign-data wrapper that its servers have */
} ServerKind;

/* What server_create() found. */
typedef enum ServerCreation
{
	SERVER_CREATED,
	SERVER_TO_REPLACE, /* it exists, and the caller is to set all of its options anew */
	SERVER_SKIPPED	   /* it exists, and the caller is to leave it alone */
} ServerCreation;

/* Parse a name by the rules for identifiers.  Raises an error if it is empty or has a schema. */
extern char *server_parse_name(const char *text);

/* The same for an argument of an SQL function, which must not be NULL. */
extern char *server_name_argument(FunctionCallInfo fcinfo, int number);

/* Look up an object, without a lock.  A server of another kind counts as missing. */
extern ForeignServer *server_find(const ServerKind *kind, const char *name, bool missing_ok);

/* The ForeignServers of all objects of a kind, in no particular order. */
extern List *server_list(const ServerKind *kind);

/* The value of an option in a list of DefElems, or NULL if the list lacks the option. */
extern char *server_option(List *options, const char *name);

/* Does the role have USAGE on the object?  The second function raises an error if not. */
extern bool server_is_usable(const ForeignServer *server, Oid role);
extern void server_require_usage(const ServerKind *kind, const ForeignServer *server, Oid role);

/*
 * Create an object that has no options.  If it exists already, that is an error unless one of
 * the two flags is set, and nothing is changed.
 */
extern ServerCreation server_create(const ServerKind *kind, const char *name, bool or_replace, bool if_not_exists);

/*
 * These run ordinary DDL as the current user, so PostgreSQL checks that the user owns the
 * object.  A NULL value removes the option or the comment.
 */
extern void server_set_option(const char *name, const char *option, const char *value);
extern void server_set_comment(const char *name, const char *comment);
extern void server_drop(const ServerKind *kind, const char *name, bool if_exists);

#endif
