/*
 * upgrade_mark.c
 *	  Tell a database that pg_upgrade made from any other copy.
 *
 * A new system identifier is no proof: pg_createsubscriber gives one to a copy
 * whose original runs on.  So when pg_upgrade creates the relation _capture, that
 * gets a security label which names the new cluster and database.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "commands/seclabel.h"
#include "miscadmin.h"
#include "tcop/utility.h"

#include "catalog/private_table.h"
#include "util/settings.h"
#include "scheduler/maintenance/upgrade_mark.h"

#define PROVIDER "dynamic_tables_upgrade"

static ProcessUtility_hook_type next_utility;

static char *
this_database(void)
{
	return psprintf(UINT64_FORMAT "/%u", GetSystemIdentifier(), MyDatabaseId);
}

static bool
creates_capture_state(const Node *statement)
{
	const RangeVar *name = IsA(statement, CreateTableAsStmt) ? ((const CreateTableAsStmt *) statement)->into->rel : NULL;

	return name != NULL && name->schemaname != NULL && strcmp(name->schemaname, EXTENSION_NAME) == 0 &&
		   strcmp(name->relname, PRIVATE_CAPTURE) == 0;
}

static void
on_utility(PlannedStmt *statement, const char *text, bool read_only_tree, ProcessUtilityContext context,
		   ParamListInfo parameters, QueryEnvironment *environment, DestReceiver *destination,
		   QueryCompletion *completion)
{
	bool marks = creates_capture_state(statement->utilityStmt);

	next_utility(statement, text, read_only_tree, context, parameters, environment, destination, completion);
	if (!marks)
		return;
	CommandCounterIncrement();
	SetSecurityLabel(&(ObjectAddress){RelationRelationId, private_table_relid(PRIVATE_CAPTURE), 0}, PROVIDER, this_database());
}

/* A dump or a second upgrade may bring a mark along.  It names another database, and so counts for nothing. */
static void
accept_label(const ObjectAddress *object, const char *label)
{
}

void
upgrade_mark_register_provider(void)
{
	register_label_provider(PROVIDER, accept_label);
}

void
upgrade_mark_install_hooks(void)
{
	next_utility = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = on_utility;
}

bool
upgrade_mark_take(void)
{
	ObjectAddress address = {RelationRelationId, private_table_relid(PRIVATE_CAPTURE), 0};
	const char *label = GetSecurityLabel(&address, PROVIDER);

	SetSecurityLabel(&address, PROVIDER, NULL);
	return label != NULL && strcmp(label, this_database()) == 0;
}
