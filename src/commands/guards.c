/*
 * guards.c
 *	  Refuse the statements that would write a dynamic table, or expose or damage private state.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "catalog/access.h"
#include "catalog/definition.h"
#include "catalog/private_table.h"
#include "commands/command_target.h"
#include "commands/guards.h"
#include "refresh/state.h"

void
guards_refuse_write(Oid relid)
{
	if (OidIsValid(relid) && is_dynamic_table(relid) && OidIsValid(installed_extension()))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("cannot change dynamic table \"%s\"", get_rel_name(relid)),
				 errdetail("Its rows are those of its query."),
				 errhint("Write to the tables that it reads.")));
}

static Oid
toast_parent(Oid toast)
{
	const char *name = get_rel_name(toast);

	return strncmp(name, "pg_toast_", strlen("pg_toast_")) == 0 ? atooid(name + strlen("pg_toast_")) : InvalidOid;
}

/*
 * The log and the stores hold sources' rows without their row security, and
 * pg_read_all_data needs no grant.  PostgreSQL refuses what is unpopulated.
 */
void
guards_check_read(const RangeTblEntry *entry)
{
	Oid relid = entry->relkind == RELKIND_TOASTVALUE ? toast_parent(entry->relid) : entry->relid;
	Oid table = state_owner_of(relid);

	if (OidIsValid(table) ? access_is_owner(table, GetUserId()) : relid == entry->relid || !is_private_table(relid))
		return;
	if (!superuser())
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied for relation %s", get_rel_name(entry->relid)),
				 errdetail("It holds the internal state of dynamic_tables.")));
}

void
guards_check_write_statement(const Node *statement)
{
	ListCell *cell;

	if (IsA(statement, TruncateStmt))
	{
		foreach(cell, ((const TruncateStmt *) statement)->relations)
			guards_refuse_write(command_target_find(lfirst(cell)));
	}
	else if (((const CopyStmt *) statement)->is_from)
		guards_refuse_write(command_target_find(((const CopyStmt *) statement)->relation));
}

static bool
is_on_plain_columns(const IndexStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->indexParams)
		if (lfirst_node(IndexElem, cell)->expr != NULL)
			return false;
	return statement->whereClause == NULL;
}

/* Our relations are written as catalogs are, which crashes on an index that needs the executor. */
void
guards_check_index(const IndexStmt *statement)
{
	Oid relid = is_on_plain_columns(statement) ? InvalidOid : command_target_find(statement->relation);

	if (OidIsValid(relid) && is_private_table(relid))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" holds the internal state of dynamic_tables", get_rel_name(relid)),
				 errdetail("It cannot have a partial index, or one on expressions.")));
}

void
guards_check_refresh(Oid relid)
{
	if (OidIsValid(relid) && is_private_table(relid))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" holds the internal state of dynamic_tables", get_rel_name(relid)),
				 errhint("Leave out the schemas dynamic_tables and dynamic_tables_state.")));
}
