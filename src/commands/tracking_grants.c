/*
 * tracking_grants.c
 *	  Keep the roles that allow_tracking() named in step with DDL.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "utils/acl.h"

#include "catalog/definition.h"
#include "commands/tracking_grants.h"
#include "util/settings.h"

void
tracking_grants_forget(List *roles)
{
	ListCell *role;
	ListCell *relid;

	foreach(role, roles)
	{
		Oid oid = get_rolespec_oid(lfirst_node(RoleSpec, role), true);

		foreach(relid, OidIsValid(oid) ? definition_relids() : NIL)
			if (list_member_oid(definition_read(lfirst_oid(relid))->trackers, oid))
				definition_remove_tracker(lfirst_oid(relid), oid);
	}
	definition_update_trackers();
}

void
tracking_grants_follow_label(const SecLabelStmt *statement)
{
	if (statement->provider == NULL || strcmp(statement->provider, EXTENSION_NAME) != 0 ||
		(statement->objtype != OBJECT_TABLE && statement->objtype != OBJECT_MATVIEW))
		return;
	CommandCounterIncrement();
	definition_find_trackers_by_name(RangeVarGetRelid(makeRangeVarFromNameList(castNode(List, statement->object)), NoLock, false));
}
