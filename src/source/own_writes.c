/*
 * own_writes.c
 *	  Whether this transaction has written a table since an offset was stored.
 *
 * A transaction's changes reach the log only after it commits.  So if it has written a
 * source, it can refresh a dynamic table on that source only by running the whole query.
 * But a migration that fills a source and then creates a pipeline on it refreshes the
 * first dynamic table once for each later one, and must not run the whole query again each
 * time.
 *
 * PostgreSQL counts the rows that each subtransaction writes, for its statistics.  We note
 * the end of the WAL whenever we find that a table's count has changed.  An offset that
 * this transaction took at or after that position covers all of the transaction's writes.
 * Where track_counts is off, any table that is locked for writing counts as written.
 */
#include "postgres.h"

#include "access/xact.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "capture/status.h"
#include "internals/pending_counts.h"
#include "source/own_writes.h"

/* Any write of this transaction to a table changes one of these. */
typedef struct WriteCounts
{
	int64 rows;		   /* since the table's last truncation */
	int64 truncations; /* 0 if the table was not truncated; else grows with each TRUNCATE of any table */
} WriteCounts;

/* A table's counts as we last saw them. */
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

static WriteCounts
count_writes(const PendingCounts *pending)
{
	bool was_truncated;
	int64 rows = pending_counts_transaction_writes(pending, &was_truncated);

	return (WriteCounts){rows, was_truncated ? transaction.truncations + 1 : 0};
}

/* Remember a table's counts.  Returns a WAL position that is past every write that they count. */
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
own_writes_since(Relation table, const LogOffset *offset)
{
	uint64 xid = U64FromFullTransactionId(GetTopFullTransactionIdIfAny());
	WriteCounts counts;
	XLogRecPtr end_of_writes;

	if (xid == 0)
		return false;
	if (transaction.has_uncounted || pending_counts_of(table) == NULL)
		return CheckRelationLockedByMe(table, RowExclusiveLock, true);
	counts = count_writes(pending_counts_of(table));

	/*
	 * Note counts of zero too: after a rollback to zero, new writes can bring back the
	 * counts that were noted before.
	 */
	end_of_writes = note_counts(RelationGetRelid(table), counts);
	if (counts.rows == 0 && counts.truncations == 0)
		return false;
	return offset == NULL || offset->cut == NULL || offset->cut->own_xid != xid || offset->cut->own_lsn < end_of_writes;
}

void
own_writes_note_query(void)
{
	transaction.has_uncounted |= !pgstat_track_counts;
}

void
own_writes_note_truncate(void)
{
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
own_writes_register_callback(void)
{
	RegisterXactCallback(on_transaction, NULL);
}
