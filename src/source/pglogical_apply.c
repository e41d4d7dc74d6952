/*
 * pglogical_apply.c
 *	  Let pglogical's apply workers find rows in a tracked table.
 *
 * Such a worker finds the row to change by the table's identity index, and fails if there
 * is none, as under REPLICA IDENTITY FULL.  So in those workers alone we enter the table's
 * key into its relation cache entry as the identity index (internals/relcache_identity.c).
 * The identity stays FULL, so the WAL still gets whole old rows.
 *
 * Each invalidation undoes that edit, and pglogical calls no hook between opening a table
 * and using it.  So there are two occasions to edit.  If the worker has the table locked
 * when the invalidation comes, we edit at once.  Otherwise pglogical will look the table
 * up by name again, which calls the object access hook for searching a schema.  That hook
 * is not told the table, so we keep a list of "candidates", and edit those that the worker
 * has locked.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_index.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/lock.h"
#include "tcop/pquery.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/extension.h"
#include "compat.h"
#include "internals/relcache_identity.h"
#include "source/pglogical_apply.h"
#include "source/replica_identity.h"
#include "util/relation_callbacks.h"

/* After so many invalidations the candidates are listed anew, which forgets dropped relations. */
#define MAX_ADDED_CANDIDATES 1000

/* OIDs of the tables that had REPLICA IDENTITY FULL, and of the relations that were invalidated since. */
static List *candidates;
static int added_candidates;
static bool must_list_candidates = true;

static void
add_candidate(Oid relid)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	candidates = lappend_oid(candidates, relid);
	MemoryContextSwitchTo(caller);
}

/*
 * Make the candidates the tables that have REPLICA IDENTITY FULL.  This reads no private
 * table, so that no state of the extension can make the worker fail.
 */
static void
list_candidates(void)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	SysScanDesc scan;
	HeapTuple tuple;

	must_list_candidates = false;
	added_candidates = 0;
	list_free(candidates);
	candidates = NIL;
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	while ((tuple = systable_getnext(scan)) != NULL)
		if (((Form_pg_class) GETSTRUCT(tuple))->relreplident == REPLICA_IDENTITY_FULL)
			add_candidate(((Form_pg_class) GETSTRUCT(tuple))->oid);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

/* The key is the index that REPLICA IDENTITY USING INDEX chose, or else the primary key. */
static void
enter_key(Relation table)
{
	KeyIndexes keys = replica_identity_find_keys(table);
	Form_pg_index key = keys.chosen != NULL ? keys.chosen : keys.primary;

	if (key != NULL)
		relcache_identity_set_index(table, key);
}

/* Edit a table's cache entry if the worker has locked the table for writing, and the entry needs it. */
static void
edit_if_locked(Oid relid)
{
	LOCKTAG tag;
	Relation table;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	if (!compat_lock_is_held(&tag, RowExclusiveLock) || !OidIsValid(installed_extension()) ||
		(table = RelationIdGetRelation(relid)) == NULL)
		return;
	if (table->rd_rel->relreplident == REPLICA_IDENTITY_FULL && !OidIsValid(RelationGetReplicaIndex(table)))
		enter_key(table);
	RelationClose(table);
}

/* The list is copied, since reading a catalog can deliver invalidations, which change it. */
static void
edit_locked_candidates(void)
{
	List *relids;
	ListCell *cell;

	if (must_list_candidates)
		list_candidates();
	relids = list_copy(candidates);
	foreach(cell, relids)
		edit_if_locked(lfirst_oid(cell));
	list_free(relids);
}

static void
on_invalidation(Datum arg, Oid relid)
{
	if (!OidIsValid(relid) || added_candidates >= MAX_ADDED_CANDIDATES)
		must_list_candidates = true;
	else if (!list_member_oid(candidates, relid))
	{
		add_candidate(relid);
		added_candidates++;
	}

	/* A portal runs replicated DDL, which may be halfway through changing the table. */
	if (!IsTransactionState() || ActivePortal != NULL)
		return;
	if (OidIsValid(relid))
		edit_if_locked(relid);
	else
		edit_locked_candidates();
}

void
pglogical_apply_note_schema_search(const ObjectAccessNamespaceSearch *search)
{
	static bool is_watching;

	if (MyBgworkerEntry == NULL || strcmp(MyBgworkerEntry->bgw_library_name, "pglogical") != 0 ||
		!search->ereport_on_violation)
		return;
	if (!is_watching)
		relation_callbacks_add(on_invalidation);
	is_watching = true;
	if (!OidIsValid(installed_extension()))
		return;

	/* The table is not locked yet.  The repeated lookup calls this function again once it is. */
	relcache_identity_repeat_lookup();
	edit_locked_candidates();
}
