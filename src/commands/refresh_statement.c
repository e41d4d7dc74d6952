/*
 * refresh_statement.c
 *	  REFRESH MATERIALIZED VIEW on a dynamic table.
 *
 * PostgreSQL never sees the statement, so its privilege check and its event
 * triggers are provided here.  CONCURRENTLY needs nothing: no refresh of a
 * dynamic table blocks readers.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "commands/event_trigger.h"
#include "utils/lsyscache.h"

#include "catalog/access.h"
#include "catalog/version.h"
#include "commands/refresh_statement.h"
#include "refresh/manual.h"

static void
refresh_table(RefreshMatViewStmt *statement, Oid relid)
{
	ObjectAddress table;

	/* An event trigger may have dropped it. */
	access_require_dynamic(relid);
	manual_require_privilege(relid);
	if (statement->skipData)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot empty dynamic table \"%s\"", get_rel_name(relid)),
				 errhint("To stop its refreshes, use dynamic_tables.suspend().")));

	/* The making of operator state is no command of the user's. */
	EventTriggerInhibitCommandCollection();
	manual_refresh_view(relid);
	EventTriggerUndoInhibitCommandCollection();

	ObjectAddressSet(table, RelationRelationId, relid);
	EventTriggerCollectSimpleCommand(table, InvalidObjectAddress, (Node *) statement);
}

void
refresh_statement_execute(RefreshMatViewStmt *statement, Oid relid)
{
	bool needs_cleanup;

	manual_require_writable("REFRESH MATERIALIZED VIEW");
	version_report_mismatch(ERROR);
	needs_cleanup = EventTriggerBeginCompleteQuery();
	PG_TRY();
	{
		EventTriggerDDLCommandStart((Node *) statement);
		refresh_table(statement, relid);
		EventTriggerDDLCommandEnd((Node *) statement);
	}
	PG_FINALLY();
	{
		if (needs_cleanup)
			EventTriggerEndCompleteQuery();
	}
	PG_END_TRY();
}
