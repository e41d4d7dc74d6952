/*
 * tracking.c
 *	  Record which relations have their changes logged, and stop logging them.
 *
 * A tracked table has a row in _sources and REPLICA IDENTITY FULL.  That is set
 * in pg_class directly: only writers look at it, so unlike ALTER TABLE this
 * need not lock out readers.  An identity index keeps its mark meanwhile.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_publication.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "source/subscriber.h"
#include "capture/tracking.h"
#include "catalog/locks.h"
#include "catalog/private_table.h"
#include "changelog/log.h"
#include "compat.h"
#include "util/shared.h"

enum
{
	SOURCE_RELID,
	SOURCE_FORMER_IDENTITY
};

/* The last transaction of this session that made or altered a publication. */
static FullTransactionId publication_changer;

bool
tracking_is_on(Oid relid)
{
	PrivateScan *scan = private_table_scan(PRIVATE_SOURCES, relid);
	bool found = private_table_next(scan);

	private_table_end(scan);
	return found;
}

char
tracking_former_identity(Oid relid)
{
	PrivateScan *scan = private_table_scan(PRIVATE_SOURCES, relid);
	char former = 0;

	if (private_table_next(scan))
		former = DatumGetChar(scan->row.values[SOURCE_FORMER_IDENTITY]);
	private_table_end(scan);
	return former;
}

bool
tracking_identity_is_full(Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	return HeapTupleIsValid(tuple) && ((Form_pg_class) GETSTRUCT(tuple))->relreplident == REPLICA_IDENTITY_FULL;
}

char
tracking_set_identity(Oid relid, char identity)
{
	Relation pg_class = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheLockedCopy1(RELOID, ObjectIdGetDatum(relid));
	ItemPointerData location;
	Form_pg_class form;
	char former;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	location = tuple->t_self;
	form = (Form_pg_class) GETSTRUCT(tuple);
	former = form->relreplident;
	if (former != identity)
	{
		form->relreplident = identity;
		CatalogTupleUpdate(pg_class, &location, tuple);
	}
	UnlockTuple(pg_class, &location, InplaceUpdateTupleLock);
	table_close(pg_class, RowExclusiveLock);
	CommandCounterIncrement();
	return former;
}

static void
remember_source(Oid relid, char former_identity)
{
	PrivateRow row = {0};

	row.values[SOURCE_RELID] = ObjectIdGetDatum(relid);
	row.values[SOURCE_FORMER_IDENTITY] = CharGetDatum(former_identity);
	private_table_put(PRIVATE_SOURCES, &row);
}

static void
check_publications(Oid relid)
{
	Relation table = try_table_open(relid, AccessShareLock);
	PublicationDesc publications;

	if (table == NULL)
		return;
	RelationBuildPublicationDesc(table, &publications);
	if (!publication_covers_identity(&publications))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("table \"%s\" cannot be both tracked and published with only some of its columns",
						RelationGetRelationName(table)),
				 errdetail("Tracking needs REPLICA IDENTITY FULL, under which a publication with a column list "
						   "or without the generated columns makes every UPDATE and DELETE fail."),
				 errhint("Publish the whole table, or only its inserts.  "
						 "Stored generated columns take publish_generated_columns, and virtual ones cannot be published.")));
	table_close(table, AccessShareLock);
}

void
tracking_check_publications(void)
{
	ListCell *cell;

	publication_changer = GetTopFullTransactionIdIfAny();
	foreach(cell, private_table_keys(PRIVATE_SOURCES))
		check_publications(lfirst_oid(cell));
}

bool
tracking_publications_are_uncommitted(void)
{
	return FullTransactionIdIsValid(publication_changer) &&
		   FullTransactionIdEquals(publication_changer, GetTopFullTransactionIdIfAny());
}

void
tracking_check_publications_under(Oid relid)
{
	ListCell *cell;

	foreach(cell, OidIsValid(relid) ? find_all_inheritors(relid, NoLock, NULL) : NIL)
		if (tracking_is_on(lfirst_oid(cell)))
			check_publications(lfirst_oid(cell));
}

void
tracking_record(Oid relid)
{
	char former = REPLICA_IDENTITY_FULL;

	if (get_rel_relkind(relid) != RELKIND_MATVIEW)
	{
		subscriber_check_key(relid);
		former = tracking_set_identity(relid, REPLICA_IDENTITY_FULL);
		check_publications(relid);
	}
	remember_source(relid, former);
	shared_advance_tracking_version();
}

/* Would PostgreSQL refuse its updates or deletes, for the sake of a publication? */
static bool
identity_is_too_weak(Oid relid)
{
	Relation table = table_open(relid, AccessShareLock);
	bool has_key = OidIsValid(RelationGetReplicaIndex(table));
	PublicationDesc publications;

	RelationBuildPublicationDesc(table, &publications);
	table_close(table, AccessShareLock);
	return (publications.pubactions.pubupdate && !(has_key && publications.rf_valid_for_update)) ||
		   (publications.pubactions.pubdelete && !(has_key && publications.rf_valid_for_delete));
}

/* A publication may have come to rely on FULL. */
static void
restore_identity(Oid relid, char former)
{
	if (former == REPLICA_IDENTITY_FULL || !SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		return;
	tracking_set_identity(relid, former);
	if (!identity_is_too_weak(relid))
		return;
	tracking_set_identity(relid, REPLICA_IDENTITY_FULL);
	ereport(MyBackendType == B_BG_WORKER ? LOG : NOTICE,
			(errmsg("table \"%s\" keeps REPLICA IDENTITY FULL", get_rel_name(relid)),
			 errdetail("Under its own identity, a publication would make its updates or deletes fail.")));
}

/* Writers need not wait: nobody cares any more what they log. */
static bool
stop_tracking(Oid relid)
{
	PrivateScan *scan;

	if (!ConditionalLockRelationOid(relid, ShareUpdateExclusiveLock))
		return false;
	scan = private_table_scan(PRIVATE_SOURCES, relid);
	if (private_table_next(scan))
	{
		restore_identity(relid, DatumGetChar(scan->row.values[SOURCE_FORMER_IDENTITY]));
		private_table_delete(scan);
	}
	private_table_end(scan);

	/* Should capture look before this commits, the orphans that it logs bring us back. */
	shared_advance_tracking_version();
	return true;
}

/* Returns whether the relation has a consumer, as even a dropped partition can. */
static bool
find_horizon(Oid relid, int64 *horizon)
{
	return offset_count_consumers(relid, horizon) > 0;
}

TrimOutcome
tracking_trim(Oid relid, int limit)
{
	int64 horizon;
	bool settled;

	/* Version 0.1.0, or a session without the library, may have left a subscription stuck. */
	if (!subscriber_try_restore_identity(relid))
		return TIDY_BUSY;
	if (find_horizon(relid, &horizon) && !changelog_has_batch_before(relid, horizon))
		return TIDY_DONE;

	/* Only with this lock is no consumer on its way in. */
	if (!lock_take(relid, LOCK_TO_TRIM, LOCK_NO_WAIT))
		return TIDY_BUSY;
	settled = find_horizon(relid, &horizon) || stop_tracking(relid);
	if (!changelog_trim(relid, horizon, limit))
		return TIDY_MORE;
	return settled ? TIDY_DONE : TIDY_BUSY;
}

void
tracking_stop_all(Oid sources_relid)
{
	/* By a heap scan, because the index is gone by now. */
	Relation sources = table_open(sources_relid, AccessShareLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	SysScanDesc scan = systable_beginscan(sources, InvalidOid, false, snapshot, 0, NULL);
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		PrivateRow row;

		heap_deform_tuple(tuple, RelationGetDescr(sources), row.values, row.nulls);
		LockRelationOid(DatumGetObjectId(row.values[SOURCE_RELID]), ShareUpdateExclusiveLock);
		restore_identity(DatumGetObjectId(row.values[SOURCE_RELID]), DatumGetChar(row.values[SOURCE_FORMER_IDENTITY]));
	}
	systable_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(sources, NoLock);
}

void
tracking_keep_identity(Oid relid)
{
	char wanted;

	if (get_rel_relkind(relid) != RELKIND_RELATION || !tracking_is_on(relid))
		return;
	wanted = tracking_set_identity(relid, REPLICA_IDENTITY_FULL);
	remember_source(relid, wanted);
	if (wanted != REPLICA_IDENTITY_FULL)
		ereport(NOTICE,
				(errmsg("table \"%s\" keeps REPLICA IDENTITY FULL while dynamic tables read it", get_rel_name(relid)),
				 errdetail("The new identity takes effect when the last of them is dropped.")));
}

void
tracking_undo_copied_identity(Oid relid, Oid original)
{
	char former = tracking_former_identity(original);

	if ((former == REPLICA_IDENTITY_DEFAULT || former == REPLICA_IDENTITY_NOTHING) && !tracking_is_on(relid))
		restore_identity(relid, former);
}

/*
 * A commit can be decoded before it is visible, hence the dirty scan.  That
 * could miss a row as it is updated, which the second scan then sees.
 */
List *
tracking_candidates(void)
{
	SnapshotData dirty;
	Snapshot snapshots[] = {&dirty, NULL};
	List *relids = NIL;

	InitDirtySnapshot(dirty);
	for (size_t i = 0; i < lengthof(snapshots); i++)
	{
		PrivateScan *scan = private_table_scan(PRIVATE_SOURCES, InvalidOid);

		scan->snapshot = snapshots[i];
		while (private_table_next(scan))
			relids = lappend_oid(relids, DatumGetObjectId(scan->row.values[SOURCE_RELID]));
		private_table_end(scan);
	}
	list_sort(relids, list_oid_cmp);
	list_deduplicate_oid(relids);
	return relids;
}
