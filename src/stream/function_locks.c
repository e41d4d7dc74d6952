/*
 * function_locks.c
 *	  Keep the functions of a stream's view as they are, until other transactions can see that it uses them.
 *
 * PostgreSQL takes no lock to use or replace a function.  So its row in pg_proc is locked, as
 * SELECT FOR SHARE does.  That costs other statements nothing, and holds up only those that
 * change the same function.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "stream/fingerprint.h"
#include "stream/function_locks.h"
#include "util/owner.h"

/* Lock the latest version of a function's row, if there is one. */
static void
lock_function(Oid function)
{
	Relation catalog = table_open(ProcedureRelationId, RowShareLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TupleTableSlot *slot = table_slot_create(catalog, NULL);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&key, Anum_pg_proc_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(function));
	scan = systable_beginscan(catalog, ProcedureOidIndexId, true, snapshot, 1, &key);
	row = systable_getnext(scan);
	if (row != NULL)
	{
		ItemPointerData place = row->t_self;
		TM_FailureData failure;

		(void) table_tuple_lock(catalog, &place, snapshot, slot, GetCurrentCommandId(true), LockTupleShare, LockWaitBlock,
								TUPLE_LOCK_FLAG_FIND_LAST_VERSION, &failure);
	}
	systable_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	UnregisterSnapshot(snapshot);
	table_close(catalog, RowShareLock);
}

static List *
functions_of(const Stream *stream)
{
	SavedIdentity caller = owner_enter(stream->owner, stream->settings);
	List *functions = view_meaning(stream)->exact.functions;

	owner_leave(caller);
	return functions;
}

void
function_locks_take(const Stream *stream)
{
	List *locked = NIL;
	List *unlocked;

	if (get_rel_relkind(stream->source) != RELKIND_VIEW)
		return;

	/* A function that was replaced during the wait may call others. */
	while ((unlocked = list_difference_oid(functions_of(stream), locked)) != NIL)
	{
		ListCell *cell;

		list_sort(unlocked, list_oid_cmp);
		foreach(cell, unlocked)
			lock_function(lfirst_oid(cell));
		locked = list_concat(locked, unlocked);
		AcceptInvalidationMessages();
	}
}
