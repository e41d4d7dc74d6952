/*
 * pending_counts.h
 *	  Read the counts of rows that this process has not yet reported.
 */
#ifndef DT_INTERNALS_PENDING_COUNTS_H
#define DT_INTERNALS_PENDING_COUNTS_H

#include "utils/relcache.h"

typedef struct PgStat_TableStatus PendingCounts;

/* The counts of an open table, which stay in place until the transaction ends.  NULL if track_counts is off. */
extern PendingCounts *pending_counts_of(Relation table);

/* The rows read since the process last reported its counts.  A signal handler may call this. */
extern int64 pending_counts_rows_read(const PendingCounts *counts);

/*
 * The rows written by the innermost subtransaction that has written the table,
 * where an update counts as a delete and an insert.  Returns -1 if no subtransaction
 * at nesting level "level" or deeper has written it.  A signal handler may call this.
 */
extern int64 pending_counts_subtransaction_writes(const PendingCounts *counts, int level);

/*
 * The rows that this transaction has inserted, updated or deleted, and not rolled
 * back.  If it has truncated the table, only the rows since then count, and
 * *was_truncated is set to true.
 */
extern int64 pending_counts_transaction_writes(const PendingCounts *counts, bool *was_truncated);

#endif
