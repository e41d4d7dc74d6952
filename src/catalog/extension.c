/*
 * extension.c
 *	  Find out whether the extension is installed in the current database.
 */
#include "postgres.h"

#include "commands/extension.h"

#include "catalog/extension.h"
#include "catalog/private_table.h"
#include "catalog/relation.h"
#include "util/settings.h"

Oid
installed_extension(void)
{
	Oid extension = get_extension_oid(EXTENSION_NAME, true);

	return creating_extension && CurrentExtensionObject == extension ? InvalidOid : extension;
}

/*
 * The pg_class row of this index tells, because nothing but CREATE EXTENSION has reason to
 * write that row.
 */
bool
extension_is_uncommitted(void)
{
	return relation_is_uncommitted(private_table_relid(PRIVATE_CAPTURE "_key"));
}
