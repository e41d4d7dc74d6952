/*
 * former_files.c
 *	  Read the rows that a table had before this transaction truncated it.
 *
 * A transaction's first TRUNCATE of a table gives it a new file, and the old one is deleted only
 * after the commit.  This file puts the old file's number back into pg_class for a moment, so that
 * an ordinary scan reads it.  No other transaction can see that.
 *
 * Why it is needed: a subscription applies TRUNCATE without calling any hook, and a stream needs
 * the rows that went.  A trigger would serve too, but tables get none from this extension.
 *
 * What would break it: a TRUNCATE that empties the old file at once or gives the table another
 * TOAST table, or a relation cache that does not follow pg_class.relfilenode.
 *
 * Test: test/t/207_stream_truncation.pl.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/storage.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "internals/class_row.h"
#include "internals/former_files.h"
#include "internals/snapshot_command.h"

bool
former_files_exist(void)
{
	void *files = NULL;
	int count = smgrGetPendingDeletes(true, (void *) &files);

	if (files != NULL)
		pfree(files);
	return count > 0;
}

/* The relation's file as this transaction's command sees it; InvalidOid if that sees no such relation. */
static Oid
file_at(Oid relid, CommandId command)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;
	Oid file;

	snapshot_push_at_command(GetLatestSnapshot(), command);
	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, ClassOidIndexId, true, GetActiveSnapshot(), 1, &key);
	row = systable_getnext(scan);
	file = row != NULL ? ((Form_pg_class) GETSTRUCT(row))->relfilenode : InvalidOid;
	systable_endscan(scan);
	PopActiveSnapshot();
	table_close(catalog, AccessShareLock);
	return file;
}

bool
former_files_differ(Oid table)
{
	Oid former = file_at(table, FirstCommandId);
	Oid present = file_at(table, GetCurrentCommandId(false));

	return OidIsValid(former) && OidIsValid(present) && former != present;
}

/* Returns the file that the relation had. */
static Oid
set_file(Oid relid, Oid file)
{
	ClassRow row;
	Oid replaced;

	if (!OidIsValid(file))
		elog(ERROR, "relation %u had no file when this transaction began", relid);
	row = class_row_begin(relid);
	replaced = row.form->relfilenode;
	row.form->relfilenode = file;
	class_row_end(row, true);
	return replaced;
}

/* The result has the OID of each relation, followed by its present file. */
List *
former_files_enter(Oid table)
{
	Relation heap = table_open(table, NoLock);
	List *relids = list_make1_oid(table);
	List *present = NIL;
	ListCell *cell;

	if (OidIsValid(heap->rd_rel->reltoastrelid))
	{
		Relation toast = table_open(heap->rd_rel->reltoastrelid, AccessShareLock);

		relids = list_concat(lappend_oid(relids, RelationGetRelid(toast)), RelationGetIndexList(toast));
		table_close(toast, NoLock);
	}
	table_close(heap, NoLock);
	foreach(cell, relids)
	{
		Oid replaced = set_file(lfirst_oid(cell), file_at(lfirst_oid(cell), FirstCommandId));

		present = lappend_oid(lappend_oid(present, lfirst_oid(cell)), replaced);
	}
	return present;
}

void
former_files_leave(List *present)
{
	for (int i = 0; i < list_length(present); i += 2)
		(void) set_file(list_nth_oid(present, i), list_nth_oid(present, i + 1));
}

XLogRecPtr
former_files_last_change(Oid table)
{
	Relation heap = table_open(table, NoLock);
	BufferAccessStrategy strategy = GetAccessStrategy(BAS_BULKREAD);
	BlockNumber blocks = RelationGetNumberOfBlocks(heap);
	XLogRecPtr last = InvalidXLogRecPtr;

	for (BlockNumber block = 0; block < blocks; block++)
	{
		Buffer buffer = ReadBufferExtended(heap, MAIN_FORKNUM, block, RBM_NORMAL, strategy);
		XLogRecPtr lsn;

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		lsn = BufferGetLSNAtomic(buffer);
		UnlockReleaseBuffer(buffer);
		last = Max(last, lsn);
		CHECK_FOR_INTERRUPTS();
	}
	FreeAccessStrategy(strategy);
	table_close(heap, NoLock);
	return last;
}
