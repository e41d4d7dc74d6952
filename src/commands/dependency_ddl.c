/*
 * dependency_ddl.c
 *	  Tell the scheduler of DDL that can change a query's meaning without touching its sources.
 *
 * The scheduler learns of changed functions and operators from the invalidations of their system
 * caches.  It cannot listen to those of types and attributes, because every temporary table causes
 * them.  So a statement that alters a type, a cast, an operator class or a name invalidates all
 * dynamic tables instead.  Each then gets a refresh, which does nothing unless the fingerprint of
 * its query has changed.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/definition.h"
#include "catalog/extension.h"
#include "commands/dependency_ddl.h"

/*
 * Does the statement change the columns of a table that is not temporary?  A query can use a
 * table's row type without reading the table.
 */
static bool
changes_row_type(const AlterTableStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		AlterTableType type = lfirst_node(AlterTableCmd, cell)->subtype;

		if (type == AT_AddColumn || type == AT_DropColumn || type == AT_AlterColumnType)
		{
			Oid relid = RangeVarGetRelid(statement->relation, NoLock, true);

			return OidIsValid(relid) && get_rel_persistence(relid) != RELPERSISTENCE_TEMP;
		}
	}
	return false;
}

/* Does a query, or the body of a function, find objects of this kind or their parts by name when it runs? */
static bool
is_found_by_name(ObjectType kind)
{
	return kind == OBJECT_ATTRIBUTE || kind == OBJECT_COLUMN || kind == OBJECT_TYPE || kind == OBJECT_DOMAIN ||
		   kind == OBJECT_SCHEMA || kind == OBJECT_TSCONFIGURATION;
}

static bool
may_change_queries(const Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_AlterCollationStmt:
		case T_AlterDomainStmt:
		case T_AlterOpFamilyStmt:
		case T_CreateCastStmt:
		case T_CreateOpClassStmt:
			return true;
		case T_AlterTableStmt:
			return changes_row_type((const AlterTableStmt *) statement);
		case T_DropStmt:
			return ((const DropStmt *) statement)->removeType == OBJECT_CAST ||
				   ((const DropStmt *) statement)->removeType == OBJECT_OPCLASS;
		case T_RenameStmt:
			return is_found_by_name(((const RenameStmt *) statement)->renameType);
		case T_AlterObjectSchemaStmt:
			return is_found_by_name(((const AlterObjectSchemaStmt *) statement)->objectType);
		default:
			return false;
	}
}

void
dependency_ddl_note_statement(const Node *statement)
{
	ListCell *cell;

	Assert(!IsBinaryUpgrade);

	if (!may_change_queries(statement) || !OidIsValid(installed_extension()))
		return;
	foreach(cell, definition_relids())
	{
		/* The relation is not locked, so another transaction may have dropped it. */
		HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(lfirst_oid(cell)));

		if (HeapTupleIsValid(row))
			CacheInvalidateRelcacheByTuple(row);
	}
}
