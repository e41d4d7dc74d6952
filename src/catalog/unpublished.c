/*
 * unpublished.c
 *	  Keep the rows of the extension's relations from other replication slots.
 *
 * Output plugins such as wal2json show the changes of every relation, even of a materialized
 * view.  They would get the change log and the operator state, which hold whole source rows,
 * and the keys of models.  A publication of all tables would carry a pipe's tables, and stop a
 * subscriber that lacks them.
 *
 * So those relations are "unpublished": they have the mark of internals/relrewrite.c, which
 * makes logical decoding pass over them.  The extension's own capture asks for their changes
 * all the same.
 *
 * The tables in the extension's schemas are marked here as they are created.  A pipe's table is
 * marked when it gets its label, and a dynamic table before a refresh writes to it.  A dynamic
 * table has no replica identity, so a plugin could not tell which of its rows was deleted, and
 * wal2json would warn of each deletion.
 *
 * A relation and its TOAST table must both be marked, or neither.  Otherwise decoding collects
 * long values for a row that never comes, and fails at the next row of another table.
 *
 * TRUNCATE is decoded whatever the mark says.  Nor does the mark take a table out of the list
 * of a publication's tables; publication_list.c does that.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_publication.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/unpublished.h"
#include "compat.h"
#include "internals/relrewrite.h"
#include "util/settings.h"

bool
unpublished_is_marked(Oid relid)
{
	Oid toast;

	return relrewrite_is_marked(relid, &toast);
}

void
unpublished_mark(Oid relid, bool is_unpublished)
{
	Oid toast;

	if (relrewrite_is_marked(relid, &toast) != is_unpublished)
		relrewrite_set_mark(relid, is_unpublished);
	if (OidIsValid(toast) && unpublished_is_marked(toast) != is_unpublished)
		relrewrite_set_mark(toast, is_unpublished);
}

/*
 * Is this one of the extension's two schemas?  Unlike is_private_table(), this works while the
 * extension's script runs.
 */
static bool
is_private_schema(Oid schema)
{
	return (schema == get_namespace_oid(EXTENSION_NAME, true) || schema == get_namespace_oid(EXTENSION_NAME "_state", true)) &&
		   OidIsValid(get_extension_oid(EXTENSION_NAME, true));
}

/*
 * Mark the private tables and state tables that version 0.1.0 left unmarked.  This must come
 * before the update's script, which may write to them.
 */
static void
mark_private_relations(void)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	List *relids = NIL;
	HeapTuple tuple;
	ListCell *cell;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_class form = (Form_pg_class) GETSTRUCT(tuple);

		if (form->relkind == RELKIND_MATVIEW && !OidIsValid(form->relrewrite) && is_private_schema(form->relnamespace))
			relids = lappend_oid(relids, form->oid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);

	foreach(cell, relids)
	{
		/* A refresh may be dropping this state table. */
		LockRelationOid(lfirst_oid(cell), AccessShareLock);
		if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(lfirst_oid(cell))))
			unpublished_mark(lfirst_oid(cell), true);
	}
}

/* Is the statement an ALTER EXTENSION UPDATE of this extension that PostgreSQL will let the user run? */
static bool
updates_extension(const Node *statement)
{
	Oid extension;

	if (!IsA(statement, AlterExtensionStmt) || strcmp(((const AlterExtensionStmt *) statement)->extname, EXTENSION_NAME) != 0)
		return false;
	extension = get_extension_oid(EXTENSION_NAME, true);
	return OidIsValid(extension) && !XactReadOnly && object_ownercheck(ExtensionRelationId, extension, GetUserId());
}

/* The name of the relation that a statement may create, or give a new TOAST table; or NULL. */
static RangeVar *
find_target(const Node *statement)
{
	if (IsA(statement, CreateTableAsStmt) && ((const CreateTableAsStmt *) statement)->objtype == OBJECT_MATVIEW)
		return copyObject(((const CreateTableAsStmt *) statement)->into->rel);
	if (IsA(statement, CreateStmt) && (creating_extension || IsBinaryUpgrade))
		return copyObject(((const CreateStmt *) statement)->relation);
	return IsA(statement, AlterTableStmt) ? copyObject(((const AlterTableStmt *) statement)->relation) : NULL;
}

UnpublishedTarget
unpublished_before_statement(const Node *statement)
{
	UnpublishedTarget target = {find_target(statement), !IsA(statement, AlterTableStmt)};

	if (updates_extension(statement))
		mark_private_relations();
	return target;
}

void
unpublished_after_statement(UnpublishedTarget target)
{
	Oid relid;

	if (target.name == NULL)
		return;

	CommandCounterIncrement();
	relid = RangeVarGetRelid(target.name, NoLock, true);

	/* Marking a relation that is marked already extends the mark to a new TOAST table. */
	if (OidIsValid(relid) && (target.is_new ? is_private_schema(get_rel_namespace(relid))
											: unpublished_is_marked(relid)))
		unpublished_mark(relid, true);
}

void
unpublished_check_truncate(Oid relid)
{
	if (unpublished_is_marked(relid) &&
		(GetAllTablesPublications() != NIL || GetSchemaPublications(get_rel_namespace(relid)) != NIL))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("cannot truncate \"%s\" while a publication covers its schema", get_rel_name(relid)),
				 errdetail("It belongs to a pipe, so subscribers may not have it, and they would stop."),
				 errhint("Use DELETE.")));
}
