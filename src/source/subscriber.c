/*
 * subscriber.c
 *	  Keep tracking from stopping a subscription that writes a source.
 *
 * An apply worker finds the row to change by the table's identity index, and a
 * tracked table has none, because it has REPLICA IDENTITY FULL.  PostgreSQL's
 * worker then takes the primary key, which mostly serves.  For that of
 * pglogical, see pglogical_apply.c.
 *
 * Where a worker would fail, the subscription has priority: the table keeps its
 * own identity, or gets it back, and dynamic tables read it whole.  But a table
 * is never taken from a stream, which would lose the changes that it holds.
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
#include "internals/relreplident.h"
#include "source/writers.h"
#include "catalog/access.h"
#include "catalog/private_table.h"
#include "changelog/offset.h"
#include "source/replica_identity.h"
#include "source/subscriber.h"

/* The objsubid of a lock on the extension, which keeps new subscriptions and the start of tracking apart. */
#define SUBSCRIPTIONS_LOCK 1

/* The columns by which an apply worker can find a row. */
typedef struct Keys
{
	Bitmapset *primary;
	Bitmapset *chosen; /* by REPLICA IDENTITY USING INDEX */
} Keys;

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

/* The relation cache has no identity index for a tracked table, but the index keeps its mark. */
static Keys
read_keys(Relation table)
{
	Keys keys = {0};
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));
		Form_pg_index index;

		if (!HeapTupleIsValid(tuple))
			continue;
		index = (Form_pg_index) GETSTRUCT(tuple);
		for (int i = 0; index->indisvalid && index->indimmediate && i < index->indnkeyatts; i++)
		{
			if (index->indisprimary)
				keys.primary = bms_add_member(keys.primary, index->indkey.values[i]);
			if (index->indisreplident)
				keys.chosen = bms_add_member(keys.chosen, index->indkey.values[i]);
		}
		ReleaseSysCache(tuple);
	}
	return keys;
}

/* The identity that the table would have if it were not tracked. */
static int
own_identity(Relation table)
{
	int former = table->rd_rel->relreplident == REPLICA_IDENTITY_FULL ? tracking_former_identity(RelationGetRelid(table)) : 0;

	return former != 0 ? former : table->rd_rel->relreplident;
}

static const char *
conflict_with_subscription(Relation table)
{
	Keys keys;

	if (table->rd_rel->relkind != RELKIND_RELATION)
		return NULL;
	keys = read_keys(table);

	/* The publisher sends the columns of the identity index, so a primary key must lie within those. */
	if (keys.chosen != NULL && (keys.primary == NULL || !bms_is_subset(keys.primary, keys.chosen)) &&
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

/* Returns NULL too if the table is gone. */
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
subscriber_check_key(Oid relid)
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

/* Is it the identity that tracking gave the table which would stop a subscription? */
static bool
stops_subscription(Oid relid)
{
	return tracking_identity_is_full(relid) && obstacle_of(relid) != NULL;
}

/* A stream cannot read a table whole, so it would go stale and lose the changes that it holds. */
static void
refuse_if_streamed(Oid relid)
{
	Oid stream = find_stream(relid);

	if (OidIsValid(stream))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("stream %s needs REPLICA IDENTITY FULL on table \"%s\"",
						access_qualified_name(stream), get_rel_name(relid)),
				 errdetail("After this statement, the table %s.", obstacle_of(relid)),
				 errhint("Consume the stream and drop it.  A stream on a dynamic table over the table is allowed.")));
}

/* The caller has locked out writers, so that no transaction is decoded under both identities. */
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
