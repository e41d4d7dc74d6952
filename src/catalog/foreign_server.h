/*
 * foreign_server.h
 *	  Objects of a whole database, each stored as a foreign server.
 */
#ifndef DT_CATALOG_FOREIGN_SERVER_H
#define DT_CATALOG_FOREIGN_SERVER_H

#include "fmgr.h"
#include "foreign/foreign.h"

typedef struct ServerKind
{
	const char *noun;
	const char *wrapper;
} ServerKind;

/* An unqualified name, by the rules for identifiers. */
extern char *server_parse_name(const char *text);
extern char *server_name_argument(FunctionCallInfo fcinfo, int number);

extern ForeignServer *server_find(const ServerKind *kind, const char *name, bool missing_ok);
extern List *server_list(const ServerKind *kind);

/* Of a list of DefElems; NULL if it is not there. */
extern char *server_option(List *options, const char *name);

extern bool server_is_usable(const ForeignServer *server, Oid role);
extern void server_require_usage(const ServerKind *kind, const ForeignServer *server, Oid role);

typedef enum ServerCreation
{
	SERVER_CREATED,
	SERVER_TO_REPLACE,
	SERVER_SKIPPED
} ServerCreation;

/* Makes one with no options, unless the flags allow for one that exists. */
extern ServerCreation server_create(const ServerKind *kind, const char *name, bool or_replace, bool if_not_exists);

/* These take its ownership.  A NULL removes the option or comment. */
extern void server_set_option(const char *name, const char *option, const char *value);
extern void server_set_comment(const char *name, const char *comment);
extern void server_drop(const ServerKind *kind, const char *name, bool if_exists);

/* Run a utility statement as the current user.  Its errors do not quote it. */
extern void catalog_execute(const char *statement);

#endif
