/*
 * subscriber.c
 *	  Keep tracking from stopping a subscription that writes a source.
 *
 * An apply worker finds the row to change by the table's identity index.  A tracked table
 * has none, because it has REPLICA IDENTITY FULL.  PostgreSQL's apply worker then takes
 * the primary key, which serves unless the table's own identity is some other index.  For
 * pglogical's apply worker, see pglogical_apply.c.
 *
 * Where the worker would fail, the subscription has priority: the table keeps its own
 * identity, or gets it back, and dynamic tables read it whole.  But a table that a stream
 * reads stays tracked, since the stream would lose its pending changes.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_subscription_rel.h"
#include "storage/lmgr.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "capture/tracking.h"
#include "catalog/extension.h"
#include "catalog/private_table.h"
#include "catalog/relation.h"
#include "changelog/offset.h"
#include "internals/relreplident.h"
#include "source/replica_identity.h"
#include "source/subscriber.h"
#include "source/writers.h"

/* The objsubid of a lock on the extension, which keeps new subscriptions and the start of tracking apart. */
#define SUBSCRIPTIONS_LOCK 1

/* This sees all that has committed, whatever the transaction's snapshot. */
bool
subscriber_is_active(void)
{
	Relation catalog = table_open(SubscriptionRelRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	bool found = systable_getnext(scan) != NULL;

	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

/* Does a subscription write the table, directly or through a partitioned table above it? */
static bool
is_subscribed(Oid relid)
{
	bool found = false;
	ListCell *cell;

	foreach(cell, lappend_oid(get_partition_ancestors(relid), relid))
	{
		CatCList *subscriptions = SearchSysCacheList1(SUBSCRIPTIONRELMAP, ObjectIdGetDatum(lfirst_oid(cell)));

		found |= subscriptions->n_members > 0;
		ReleaseSysCacheList(subscriptions);
	}
	return found;
}

static Bitmapset *
key_columns(Form_pg_index index)
{
	Bitmapset *columns = NULL;

	for (int i = 0; i < index->indnkeyatts; i++)
		columns = bms_add_member(columns, index->indkey.values[i]);
	return columns;
}

/* The identity that the table would have if it were not tracked. */
static int
own_identity(Relation table)
{
	int former = table->rd_rel->relreplident == REPLICA_IDENTITY_FULL ? tracking_former_identity(RelationGetRelid(table)) : 0;

	return former != 0 ? former : table->rd_rel->relreplident;
}

/* A phrase if REPLICA IDENTITY FULL would stop a subscription that writes the table; otherwise NULL. */
static const char *
conflict_with_subscription(Relation table)
{
	KeyIndexes keys;

	if (table->rd_rel->relkind != RELKIND_RELATION)
		return NULL;
	keys = replica_identity_find_keys(table);

	/* The publisher sends the columns of the identity index, so a primary key must lie within those. */
	if (keys.chosen != NULL && (keys.primary == NULL || !bms_is_subset(key_columns(keys.primary), key_columns(keys.chosen))) &&
		is_subscribed(RelationGetRelid(table)) && own_identity(table) == REPLICA_IDENTITY_INDEX)
		return "cannot have REPLICA IDENTITY FULL while a subscription relies on its replica identity index, "
			   "which is not its PRIMARY KEY";
	return NULL;
}

/* A stream that reads the table, or InvalidOid. */
static Oid
find_stream(Oid relid)
{
	ListCell *cell;

	foreach(cell, offset_list_consumers(relid))
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_VIEW)
			return lfirst_oid(cell);
	return InvalidOid;
}

const char *
subscriber_obstacle(Relation table)
{
	const char *conflict = conflict_with_subscription(table);

	return conflict != NULL && !OidIsValid(find_stream(RelationGetRelid(table))) ? conflict : NULL;
}

/* Like conflict_with_subscription(), by OID.  Returns NULL if the table is gone. */
static const char *
obstacle_of(Oid relid)
{
	Relation table = try_table_open(relid, AccessShareLock);
	const char *obstacle;

	if (table == NULL)
		return NULL;
	obstacle = conflict_with_subscription(table);
	table_close(table, AccessShareLock);
	return obstacle;
}

void
subscriber_check_before_tracking(Oid relid)
{
	const char *obstacle;

	LockDatabaseObject(ExtensionRelationId, installed_extension(), SUBSCRIPTIONS_LOCK, ShareLock);
	obstacle = obstacle_of(relid);
	if (obstacle != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("table \"%s\" was subscribed as its tracking was about to start", get_rel_name(relid)),
				 errdetail("It %s.", obstacle)));
}

/* Does the identity that tracking gave the table stop a subscription? */
static bool
stops_subscription(Oid relid)
{
	return replica_identity_is_full(relid) && obstacle_of(relid) != NULL;
}

/*
 * Raise an error if a stream reads the table.  A stream cannot read a table whole, so it
 * would lose its pending changes.
 */
static void
refuse_if_streamed(Oid relid)
{
	Oid stream = find_stream(relid);

	if (OidIsValid(stream))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("stream %s needs REPLICA IDENTITY FULL on table \"%s\"",
						relation_qualified_name(stream), get_rel_name(relid)),
				 errdetail("After this statement, the table %s.", obstacle_of(relid)),
				 errhint("Consume the stream and drop it.  A stream on a dynamic table over the table is allowed.")));
}

/*
 * Give the table its own identity back if FULL stops a subscription, and say so at
 * "elevel".  The caller has locked out writers, so that no transaction is decoded under
 * both identities.
 */
static void
restore_identity(Oid relid, int elevel)
{
	if (!stops_subscription(relid))
		return;
	ereport(elevel,
			(errmsg("dynamic tables read table \"%s\" whole from now on", get_rel_name(relid)),
			 errdetail("It %s.", obstacle_of(relid))));
	(void) relreplident_set(relid, tracking_former_identity(relid));
}

void
subscriber_restore_identities(Oid relid)
{
	ListCell *cell;

	/* A statement about one table has locked it against the start of tracking. */
	if (!OidIsValid(relid))
		LockDatabaseObject(ExtensionRelationId, installed_extension(), SUBSCRIPTIONS_LOCK, ExclusiveLock);
	foreach(cell, OidIsValid(relid) ? find_all_inheritors(relid, NoLock, NULL) : private_table_keys(PRIVATE_SOURCES))
	{
		if (!stops_subscription(lfirst_oid(cell)))
			continue;
		refuse_if_streamed(lfirst_oid(cell));
		writers_lock_out(lfirst_oid(cell));
		restore_identity(lfirst_oid(cell), NOTICE);
	}
}

bool
subscriber_try_restore_identity(Oid relid)
{
	if (!subscriber_is_active())
		return true;
	if (!ConditionalLockRelationOid(relid, AccessShareLock))
		return false;
	if (!stops_subscription(relid) || OidIsValid(find_stream(relid)))
		return true;
	if (!ConditionalLockRelationOid(relid, ShareRowExclusiveLock))
		return false;
	restore_identity(relid, LOG);
	return true;
}
