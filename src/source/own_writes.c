/*
 * own_writes.c
 *	  Whether this transaction has written a table since an offset was stored.
 *
 * A transaction's changes reach the log only after it commits.  So if it has
 * written a source, it can refresh a table on that source only in full.  But a
 * migration that fills a source and then makes a pipeline on it refreshes the
 * first table once for each later one, and must not load it again each time.
 *
 * PostgreSQL counts the rows that each subtransaction writes, for its statistics.
 * We note the end of the WAL whenever we find that a table's count has changed.
 * An offset that this transaction took at or after that position covers all of
 * its writes.  Where track_counts is off, any table that is locked for writing
 * counts as written.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "executor/executor.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "capture/status.h"
#include "source/own_writes.h"

/* Any write of this transaction to a table changes one of these. */
typedef struct WriteCounts
{
	int64 rows;		   /* since the table's last truncation */
	int64 truncations; /* 0 if it was not truncated; otherwise those of all tables */
} WriteCounts;

typedef struct WrittenTable
{
	Oid relid;
	WriteCounts counts;
	XLogRecPtr noted_at; /* every write that is counted lies before this */
} WrittenTable;

/* What is known of the current transaction. */
static struct
{
	HTAB *tables; /* of WrittenTable, in TopTransactionContext; or NULL */
	int64 truncations;
	bool has_uncounted; /* it has run a statement while track_counts was off */
} transaction;

static ExecutorCheckPerms_hook_type next_check_permissions;
static object_access_hook_type next_object_access;

static WriteCounts
count_writes(Relation table)
{
	WriteCounts counts = {0};

	/* From the innermost subtransaction outward.  A truncation voids the counts of those further out. */
	for (const PgStat_TableXactStatus *level = table->pgstat_info->trans; level != NULL; level = level->upper)
	{
		counts.rows += level->tuples_inserted + level->tuples_updated + level->tuples_deleted;
		if (level->truncdropped)
		{
			counts.truncations = transaction.truncations + 1;
			break;
		}
	}
	return counts;
}

/* Returns a position that is past every write that is counted. */
static XLogRecPtr
note_counts(Oid relid, WriteCounts counts)
{
	WrittenTable *table;
	bool found;

	if (transaction.tables == NULL)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(WrittenTable), .hcxt = TopTransactionContext};

		transaction.tables = hash_create("written tables", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	table = hash_search(transaction.tables, &relid, HASH_ENTER, &found);
	if (!found || table->counts.rows != counts.rows || table->counts.truncations != counts.truncations)
		*table = (WrittenTable){relid, counts, capture_wal_end()};
	return table->noted_at;
}

bool
own_writes_follow(Relation table, const LogOffset *offset)
{
	uint64 xid = U64FromFullTransactionId(GetTopFullTransactionIdIfAny());
	WriteCounts counts;
	XLogRecPtr end_of_writes;

	if (xid == 0)
		return false;
	if (transaction.has_uncounted || !pgstat_should_count_relation(table))
		return CheckRelationLockedByMe(table, RowExclusiveLock, true);
	counts = count_writes(table);

	/* Zero is noted too: after a rollback to it, new writes can bring back the counts that were noted before. */
	end_of_writes = note_counts(RelationGetRelid(table), counts);
	if (counts.rows == 0 && counts.truncations == 0)
		return false;
	return offset == NULL || offset->cut == NULL || offset->cut->own_xid != xid || offset->cut->own_lsn < end_of_writes;
}

/* Every query passes through here, and so does COPY. */
#if PG_VERSION_NUM >= 160000
static bool
on_check_permissions(List *range_table, List *permissions, bool raises_error)
{
	transaction.has_uncounted |= !pgstat_track_counts;
	return next_check_permissions == NULL || next_check_permissions(range_table, permissions, raises_error);
}
#else
static bool
on_check_permissions(List *range_table, bool raises_error)
{
	transaction.has_uncounted |= !pgstat_track_counts;
	return next_check_permissions == NULL || next_check_permissions(range_table, raises_error);
}
#endif

static void
on_object_access(ObjectAccessType access, Oid classid, Oid objectid, int subid, void *arg)
{
	if (next_object_access != NULL)
		next_object_access(access, classid, objectid, subid, arg);
	if (access != OAT_TRUNCATE)
		return;
	transaction.truncations++;
	transaction.has_uncounted |= !pgstat_track_counts;
}

static void
on_transaction(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE)
		memset(&transaction, 0, sizeof(transaction));
}

void
own_writes_install_hooks(void)
{
	next_check_permissions = ExecutorCheckPerms_hook;
	ExecutorCheckPerms_hook = on_check_permissions;
	next_object_access = object_access_hook;
	object_access_hook = on_object_access;
	RegisterXactCallback(on_transaction, NULL);
}
