/*
 * subscriptions.c
 *	  Follow the statements that can make a subscription depend on a source's key.
 *
 * source/subscriber.c says what then happens, and why.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "commands/subscriptioncmds.h"

#include "source/subscriber.h"
#include "catalog/private_table.h"
#include "commands/subscriptions.h"
#include "util/attempt.h"

/* Can the statement change a table's keys, its identity or its partitions? */
static bool
may_change_keys(const AlterTableStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		AlterTableType type = lfirst_node(AlterTableCmd, cell)->subtype;

		if (type == AT_ReplicaIdentity || type == AT_AttachPartition || type == AT_AddConstraint ||
			type == AT_DropConstraint || type == AT_AddColumn)
			return true;
	}
	return false;
}

static bool
creates_slot(const CreateSubscriptionStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->options)
	{
		DefElem *option = lfirst(cell);

		if ((strcmp(option->defname, "create_slot") == 0 || strcmp(option->defname, "connect") == 0) && !defGetBoolean(option))
			return false;
	}
	return true;
}

static void
restore_all_identities(void *unused)
{
	subscriber_restore_identities(InvalidOid);
}

/* A rollback would leave the new slot on the publisher, where it would hold WAL for ever. */
static void
follow_new_subscription(char *name)
{
	ErrorData *error = attempt_subtransaction(restore_all_identities, NULL);

	if (error == NULL)
		return;
	DropSubscription(&(DropSubscriptionStmt){.type = T_DropSubscriptionStmt, .subname = name}, true);
	ReThrowError(error);
}

static void
follow_statement(const Node *statement)
{
	if (IsA(statement, AlterTableStmt))
	{
		Oid relid = RangeVarGetRelid(((const AlterTableStmt *) statement)->relation, NoLock, true);

		if (OidIsValid(relid))
			subscriber_restore_identities(relid);
	}
	else if (IsA(statement, CreateSubscriptionStmt) && creates_slot((const CreateSubscriptionStmt *) statement))
		follow_new_subscription(((const CreateSubscriptionStmt *) statement)->subname);
	else
		subscriber_restore_identities(InvalidOid);
}

static bool
is_followed(const Node *statement)
{
	if (IsA(statement, AlterSubscriptionStmt))
	{
		AlterSubscriptionType kind = ((const AlterSubscriptionStmt *) statement)->kind;

		return kind != ALTER_SUBSCRIPTION_OPTIONS && kind != ALTER_SUBSCRIPTION_CONNECTION &&
			   kind != ALTER_SUBSCRIPTION_ENABLED && kind != ALTER_SUBSCRIPTION_SKIP;
	}
	return IsA(statement, CreateSubscriptionStmt) ||
		   (IsA(statement, AlterTableStmt) && may_change_keys((const AlterTableStmt *) statement));
}

const Node *
subscriptions_before_statement(const Node *statement)
{
	return is_followed(statement) ? copyObject(statement) : NULL;
}

void
subscriptions_after_statement(const Node *followed)
{
	if (followed == NULL || !OidIsValid(installed_extension()))
		return;
	CommandCounterIncrement();
	if (subscriber_is_active())
		follow_statement(followed);
}
