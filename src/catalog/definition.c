/*
 * definition.c
 *	  Read and write relations' definitions, and tell other processes of changes.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "commands/seclabel.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/definition.h"
#include "catalog/definition_label.h"
#include "catalog/extension.h"
#include "catalog/label.h"
#include "catalog/private_table.h"
#include "catalog/unpublished.h"
#include "util/settings.h"
#include "util/shared.h"

Definition *
definition_read(Oid relid)
{
	ObjectAddress address;

	ObjectAddressSet(address, RelationRelationId, relid);
	return definition_parse_label(relid, GetSecurityLabel(&address, EXTENSION_NAME));
}

/*
 * Undo unpublished_mark() for a materialized view that is not, or is no longer, a dynamic
 * table, so that other replication slots get its changes again.
 */
static void
show_to_other_slots(Oid relid)
{
	if (get_rel_relkind(relid) == RELKIND_MATVIEW && !is_private_table(relid))
		unpublished_mark(relid, false);
}

void
definition_write(const Definition *definition)
{
	ObjectAddress address;

	ObjectAddressSet(address, RelationRelationId, definition->relid);
	SetSecurityLabel(&address, EXTENSION_NAME, definition_format_label(definition));
	if (!definition->is_dynamic)
		show_to_other_slots(definition->relid);
	definition_announce(definition->relid);
}

bool
definition_equal(const Definition *a, const Definition *b)
{
	const char *left = definition_format_label(a);
	const char *right = definition_format_label(b);

	return left == NULL || right == NULL ? left == right : strcmp(left, right) == 0;
}

void
definition_erase_all(void)
{
	ListCell *cell;

	foreach(cell, definition_relids())
	{
		ObjectAddress address;

		ObjectAddressSet(address, RelationRelationId, lfirst_oid(cell));
		SetSecurityLabel(&address, EXTENSION_NAME, NULL);
		show_to_other_slots(lfirst_oid(cell));
	}
	CommandCounterIncrement();
}

bool
is_dynamic_table(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_MATVIEW && definition_read(relid)->is_dynamic;
}

List *
definition_relids(void)
{
	return label_objects(RelationRelationId, EXTENSION_NAME);
}

/*
 * The news travels as cache invalidations, because those are transactional and survive PREPARE
 * TRANSACTION.  The scheduler takes an invalidation of _status to mean that some definition
 * has changed.
 */
void
definition_announce(Oid relid)
{
	if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		CacheInvalidateRelcacheByRelid(relid);
	if (!IsBinaryUpgrade && OidIsValid(installed_extension()))
		CacheInvalidateRelcacheByRelid(private_table_relid(PRIVATE_STATUS));
	shared_wake_after_transaction(ROLE_SCHEDULER);
	CommandCounterIncrement();
}

/*
 * Called for each SECURITY LABEL statement, before the label is stored; a NULL label is being
 * removed.  PostgreSQL has already checked that the user owns the object.
 */
static void
check_label(const ObjectAddress *object, const char *label)
{
	Definition *definition;

	if (object->classId != RelationRelationId || object->objectSubId != 0)
		label_refuse("Only a relation can have one.");
	definition = definition_parse_label(object->objectId, label);
	if (definition->is_dynamic && get_rel_relkind(object->objectId) != RELKIND_MATVIEW)
		label_refuse("Only a materialized view can have a target lag.");
	if (!definition->is_dynamic)
		show_to_other_slots(object->objectId);
	definition_announce(object->objectId);
}

void
definition_register_provider(void)
{
	register_label_provider(EXTENSION_NAME, check_label);
}
