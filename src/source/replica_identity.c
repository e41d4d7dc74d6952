/*
 * replica_identity.c
 *	  Give a tracked table REPLICA IDENTITY FULL, and its own identity back.
 *
 * Only under REPLICA IDENTITY FULL does the WAL have the whole old row of each update and
 * delete.  A table's "own" identity is the one that it would have if it were not tracked.
 * That is kept in _sources meanwhile.
 *
 * The identity is set in pg_class directly (internals/relreplident.c).  Only writers look
 * at it, so unlike ALTER TABLE this need not lock out readers; tracking_start.c deals with
 * the writers.  An index that REPLICA IDENTITY USING INDEX chose keeps its
 * pg_index.indisreplident meanwhile.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "capture/tracking.h"
#include "compat.h"
#include "internals/relreplident.h"
#include "source/publications.h"
#include "source/replica_identity.h"

KeyIndexes
replica_identity_find_keys(Relation table)
{
	KeyIndexes keys = {0};
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		HeapTuple tuple = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));
		Form_pg_index index = HeapTupleIsValid(tuple) ? (Form_pg_index) GETSTRUCT(tuple) : NULL;

		if (index == NULL || !index->indisvalid || !index->indimmediate)
			continue;
		if (index->indisprimary)
			keys.primary = index;
		if (index->indisreplident)
			keys.chosen = index;
	}
	return keys;
}

bool
replica_identity_is_full(Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	return HeapTupleIsValid(tuple) && ((Form_pg_class) GETSTRUCT(tuple))->relreplident == REPLICA_IDENTITY_FULL;
}

/* A publication may have come to rely on FULL. */
void
replica_identity_restore(Oid relid, char former)
{
	if (former == REPLICA_IDENTITY_FULL || !SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid)))
		return;
	relreplident_set(relid, former);
	if (!publications_need_full_identity(relid))
		return;
	relreplident_set(relid, REPLICA_IDENTITY_FULL);
	ereport(MyBackendType == B_BG_WORKER ? LOG : NOTICE,
			(errmsg("table \"%s\" keeps REPLICA IDENTITY FULL", get_rel_name(relid)),
			 errdetail("Under its own identity, a publication would make its updates or deletes fail.")));
}

void
replica_identity_after_alter(Oid relid)
{
	char wanted;

	if (get_rel_relkind(relid) != RELKIND_RELATION || !tracking_is_on(relid))
		return;
	wanted = relreplident_set(relid, REPLICA_IDENTITY_FULL);
	tracking_remember(relid, wanted);
	if (wanted != REPLICA_IDENTITY_FULL)
		ereport(NOTICE,
				(errmsg("table \"%s\" keeps REPLICA IDENTITY FULL while dynamic tables read it", get_rel_name(relid)),
				 errdetail("The new identity takes effect when the last of them is dropped.")));
}

void
replica_identity_undo_copy(Oid relid, Oid original)
{
	char former = tracking_former_identity(original);

	if ((former == REPLICA_IDENTITY_DEFAULT || former == REPLICA_IDENTITY_NOTHING) && !tracking_is_on(relid))
		replica_identity_restore(relid, former);
}
