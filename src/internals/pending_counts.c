/*
 * pending_counts.c
 *	  Read the counts of rows that this process has not yet reported.
 *
 * PostgreSQL counts the rows that a process reads and writes in that process's
 * private memory, in a PgStat_TableStatus for each table, with a
 * PgStat_TableXactStatus for each open subtransaction that has written the table.
 * This file reads those structs.  It changes nothing in them.
 *
 * Why it is needed: the progress of a refresh is copied from the counts by a timer.
 * Counters of our own would miss the rows that the executor reads within one query,
 * which is where a first load spends its time.  The pg_stat_get_xact_*() functions
 * look in a hash table, which is not safe in a signal handler, and they do not tell
 * of a truncation.
 *
 * What would break it: a PgStat_TableStatus that moves or is freed during a
 * transaction, a PgStat_TableXactStatus that is linked in before it is filled, or
 * counts that are added in batches, as at the end of a scan.
 *
 * Tests: test/t/181_progress.pl, for the counts that a timer reads;
 * sql/one_transaction.sql, for the writes of a transaction.
 */
#include "postgres.h"

#include "pgstat.h"
#include "utils/rel.h"

#include "internals/pending_counts.h"

PendingCounts *
pending_counts_of(Relation table)
{
	return pgstat_should_count_relation(table) ? table->pgstat_info : NULL;
}

int64
pending_counts_rows_read(const PendingCounts *counts)
{
#if PG_VERSION_NUM >= 160000
	return counts->counts.tuples_returned + counts->counts.tuples_fetched;
#else
	return counts->t_counts.t_tuples_returned + counts->t_counts.t_tuples_fetched;
#endif
}

int64
pending_counts_subtransaction_writes(const PendingCounts *counts, int level)
{
	const PgStat_TableXactStatus *innermost = counts->trans;

	if (innermost == NULL || innermost->nest_level < level)
		return -1;
	return innermost->tuples_inserted + innermost->tuples_deleted + 2 * innermost->tuples_updated;
}

int64
pending_counts_transaction_writes(const PendingCounts *counts, bool *was_truncated)
{
	int64 rows = 0;

	/* The list runs from the innermost subtransaction outward.  A truncation voids the counts further out. */
	*was_truncated = false;
	for (const PgStat_TableXactStatus *level = counts->trans; level != NULL && !*was_truncated; level = level->upper)
	{
		rows += level->tuples_inserted + level->tuples_updated + level->tuples_deleted;
		*was_truncated = level->truncdropped;
	}
	return rows;
}
