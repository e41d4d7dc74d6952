/*
 * foreign_server.c
 *	  Objects of a whole database, each stored as a foreign server.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_foreign_server.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/varlena.h"

#include "catalog/foreign_server.h"
#include "compat.h"
#include "util/arguments.h"
#include "util/run_utility.h"
#include "util/settings.h"

char *
server_parse_name(const char *text)
{
	List *names = NIL;

	if (!SplitIdentifierString(pstrdup(text), '.', &names) || list_length(names) != 1 ||
		*(char *) linitial(names) == '\0')
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_NAME),
				 errmsg("invalid name \"%s\"", text),
				 errhint("This name takes no schema.  Put one with spaces or dots in double quotes.")));
	return linitial(names);
}

char *
server_name_argument(FunctionCallInfo fcinfo, int number)
{
	settings_require_preload();
	argument_require(fcinfo, number, "name");
	return server_parse_name(argument_optional_text(fcinfo, number));
}

ForeignServer *
server_find(const ServerKind *kind, const char *name, bool missing_ok)
{
	Oid oid = get_foreign_server_oid(name, true);
	ForeignServer *server = OidIsValid(oid) ? GetForeignServerExtended(oid, FSV_MISSING_OK) : NULL;

	if (server != NULL && server->fdwid == get_foreign_data_wrapper_oid(kind->wrapper, true))
		return server;
	if (!missing_ok)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("%s \"%s\" does not exist", kind->noun, name)));
	return NULL;
}

List *
server_list(const ServerKind *kind)
{
	Oid wrapper = get_foreign_data_wrapper_oid(kind->wrapper, true);
	Relation catalog = table_open(ForeignServerRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	List *servers = NIL;
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		ForeignServer *server = GetForeignServerExtended(((Form_pg_foreign_server) GETSTRUCT(tuple))->oid, FSV_MISSING_OK);

		if (server != NULL && server->fdwid == wrapper)
			servers = lappend(servers, server);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return servers;
}

char *
server_option(List *options, const char *name)
{
	ListCell *cell;

	foreach(cell, options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return defGetString(lfirst(cell));
	return NULL;
}

bool
server_is_usable(const ForeignServer *server, Oid role)
{
	return object_aclcheck(ForeignServerRelationId, server->serverid, role, ACL_USAGE) == ACLCHECK_OK;
}

void
server_require_usage(const ServerKind *kind, const ForeignServer *server, Oid role)
{
	if (!server_is_usable(server, role))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied for %s \"%s\"", kind->noun, server->servername),
				 errhint("Its owner can run GRANT USAGE ON FOREIGN SERVER %s TO %s.",
						 quote_identifier(server->servername), quote_identifier(GetUserNameFromId(role, false)))));
}

ServerCreation
server_create(const ServerKind *kind, const char *name, bool or_replace, bool if_not_exists)
{
	if (or_replace && if_not_exists)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("or_replace and if_not_exists cannot be used together")));
	if (server_find(kind, name, true) == NULL)
	{
		run_utility_sql(psprintf("CREATE SERVER %s FOREIGN DATA WRAPPER %s", quote_identifier(name), kind->wrapper));
		return SERVER_CREATED;
	}
	if (or_replace)
		return SERVER_TO_REPLACE;
	ereport(if_not_exists ? NOTICE : ERROR,
			(errcode(ERRCODE_DUPLICATE_OBJECT),
			 errmsg("%s \"%s\" already exists%s", kind->noun, name, if_not_exists ? ", skipping" : "")));
	return SERVER_SKIPPED;
}

void
server_set_option(const char *name, const char *option, const char *value)
{
	bool present = server_option(GetForeignServerByName(name, false)->options, option) != NULL;

	if (value != NULL)
		run_utility_sql(psprintf("ALTER SERVER %s OPTIONS (%s %s %s)", quote_identifier(name),
								 present ? "SET" : "ADD", option, quote_literal_cstr(value)));
	else if (present)
		run_utility_sql(psprintf("ALTER SERVER %s OPTIONS (DROP %s)", quote_identifier(name), option));
}

void
server_set_comment(const char *name, const char *comment)
{
	run_utility_sql(psprintf("COMMENT ON SERVER %s IS %s", quote_identifier(name),
							 comment != NULL ? quote_literal_cstr(comment) : "NULL"));
}

void
server_drop(const ServerKind *kind, const char *name, bool if_exists)
{
	if (server_find(kind, name, if_exists) != NULL)
		run_utility_sql(psprintf("DROP SERVER %s", quote_identifier(name)));
	else
		ereport(NOTICE, (errmsg("%s \"%s\" does not exist, skipping", kind->noun, name)));
}
