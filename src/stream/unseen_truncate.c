/*
 * unseen_truncate.c
 *	  Keep streams right through a TRUNCATE that no hook announces, as a subscription's.
 *
 * Before such a transaction commits, the table's former file still has the rows that its first
 * TRUNCATE removed.  They are copied into the DDL log then.  A further TRUNCATE in the same
 * transaction leaves no file, but it removes only what the transaction has written since the
 * one before.  So a reader passes over those changes.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/extension.h"
#include "catalog/private_table.h"
#include "compat.h"
#include "internals/former_files.h"
#include "stream/source_ddl.h"
#include "stream/unseen_truncate.h"

/* The changes of one transaction between two positions in the WAL. */
typedef struct Stretch
{
	uint64 xid;
	XLogRecPtr start;
	XLogRecPtr end;
} Stretch;

/* What is known of the current transaction. */
static bool is_suspect;
static List *ruled_out; /* OIDs, in TopTransactionContext */

void
unseen_truncate_suspect(void)
{
	is_suspect = true;
}

void
unseen_truncate_rule_out(Oid relid)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	ruled_out = lappend_oid(ruled_out, relid);
	MemoryContextSwitchTo(caller);
}

static void
before_commit(void)
{
	ListCell *cell;

	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, OidIsValid(installed_extension()) ? private_table_keys(PRIVATE_SOURCES) : NIL)
	{
		Oid relid = lfirst_oid(cell);
		LOCKTAG tag;

		SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
		if (compat_lock_is_held(&tag, AccessExclusiveLock) && !list_member_oid(ruled_out, relid) &&
			get_rel_relkind(relid) == RELKIND_RELATION && former_files_differ(relid))
			stream_ddl_after_unseen_truncate(relid);
	}
	PopActiveSnapshot();
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	if ((event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE) &&
		(is_suspect || MyBackendType == B_BG_WORKER) && former_files_exist())
		before_commit();
	is_suspect = false;
	ruled_out = NIL;
}

void
unseen_truncate_register_callback(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
}

/* A Stretch for each TRUNCATE in a span, which starts and ends at it. */
static List *
read_truncations(const RangeSpan *span)
{
	LogReader *reader = changelog_open(span->from, &span->to, 0, NULL, NULL);
	List *found = NIL;

	for (const LogChange *change; (change = changelog_next(reader)) != NULL;)
		if (change->kind == CHANGE_TRUNCATE)
		{
			Stretch *truncation = palloc(sizeof(Stretch));

			*truncation = (Stretch){change->xid, change->lsn, change->lsn};
			found = lappend(found, truncation);
		}
	changelog_close(reader);
	return found;
}

static bool
contains(const Stretch *stretch, uint64 xid, XLogRecPtr lsn)
{
	return xid == stretch->xid && lsn > stretch->start && lsn <= stretch->end;
}

/* A TRUNCATE that we follow enters itself in the DDL log just before it takes place. */
static List *
without_copied(const StreamRange *range, List *stretches)
{
	ListCell *span;
	ListCell *copy;
	ListCell *cell;

	foreach(span, range->spans)
		foreach(copy, ((RangeSpan *) lfirst(span))->to.source == range->progress->relid ? read_truncations(lfirst(span)) : NIL)
			foreach(cell, stretches)
				if (contains(lfirst(cell), ((Stretch *) lfirst(copy))->xid, ((Stretch *) lfirst(copy))->start))
					stretches = foreach_delete_current(stretches, cell);
	return stretches;
}

List *
unseen_truncate_find_undone(const StreamRange *range, const RangeSpan *span)
{
	List *truncations;
	List *stretches = NIL;

	if (span->summary.truncators == NIL || span->to.source == range->progress->relid || !progress_needs_deletes(range->progress))
		return NIL;
	truncations = read_truncations(span);
	for (int i = 1; i < list_length(truncations); i++)
	{
		Stretch *earlier = list_nth(truncations, i - 1);
		const Stretch *later = list_nth(truncations, i);

		earlier->end = later->start;
		if (earlier->xid == later->xid)
			stretches = lappend(stretches, earlier);
	}
	return stretches != NIL ? without_copied(range, stretches) : NIL;
}

bool
unseen_truncate_has_undone(List *undone, const LogChange *change)
{
	ListCell *cell;

	foreach(cell, undone)
		if (contains(lfirst(cell), change->xid, change->lsn))
			return true;
	return false;
}
