/*
 * access.c
 *	  Check who may do what with a relation.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "catalog/access.h"
#include "catalog/definition.h"
#include "catalog/relation.h"
#include "compat.h"

void
access_require_unrestricted(const char *command)
{
	if (InSecurityRestrictedOperation())
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("cannot execute %s within security-restricted operation", command)));
}

void
access_require_dynamic(Oid relid)
{
	char *name = get_rel_name(relid);

	if (name == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_TABLE),
				 errmsg("the dynamic table was dropped by another transaction")));
	if (!is_dynamic_table(relid))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" is not a dynamic table", name),
				 get_rel_relkind(relid) == RELKIND_MATVIEW
					 ? errhint("Adopt it with ALTER MATERIALIZED VIEW %s SET (dynamic_tables.target_lag = '1 minute').",
							   relation_qualified_name(relid))
					 : errhint("The view dynamic_tables.tables lists them.")));
}

Oid
access_find_table(const RangeVar *name, bool missing_ok)
{
	Oid relid = RangeVarGetRelid(name, NoLock, missing_ok);

	if (OidIsValid(relid))
	{
		access_require_dynamic(relid);
		access_require_owner(relid);
	}
	return relid;
}

bool
access_is_owner(Oid relid, Oid role)
{
	Oid owner = relation_owner(relid);

	return OidIsValid(owner) && has_privs_of_role(role, owner);
}

void
access_require_owner(Oid relid)
{
	if (!object_ownercheck(RelationRelationId, relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)), get_rel_name(relid));
}

bool
access_may_monitor(Oid relid)
{
	bool is_missing = false;

	return access_is_owner(relid, GetUserId()) ||
		   has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS) ||
		   pg_class_aclcheck_ext(relid, GetUserId(), ACL_SELECT, &is_missing) == ACLCHECK_OK;
}

bool
access_reads_all(Oid relid, Oid role)
{
	return pg_class_aclcheck(relid, role, ACL_SELECT) == ACLCHECK_OK &&
		   object_aclcheck(NamespaceRelationId, get_rel_namespace(relid), role, ACL_USAGE) == ACLCHECK_OK &&
		   check_enable_rls(relid, role, true) != RLS_ENABLED;
}

void
access_require_consent(Oid relid)
{
	if (definition_read(relid)->suspension == SUSPENDED_BY_NEW_OWNER)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("\"%s\" is suspended because its owner has changed", get_rel_name(relid)),
				 errhint("Its owner can review it, and then run SELECT dynamic_tables.resume(%s).",
						 quote_literal_cstr(relation_qualified_name(relid)))));
}
