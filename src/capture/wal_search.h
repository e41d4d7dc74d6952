/*
 * wal_search.h
 *	  Look for writes and commits in the WAL of a break, which capture did not decode.
 */
#ifndef DT_CAPTURE_WAL_SEARCH_H
#define DT_CAPTURE_WAL_SEARCH_H

#include "capture/breaks.h"
#include "capture/slot.h"

typedef enum WalFinding
{
	WAL_UNTOUCHED, /* no transaction that committed within the break wrote the tables */
	WAL_TOUCHED,   /* one did, or an open one has */
	WAL_UNKNOWN	   /* WAL is missing in which one may have */
} WalFinding;

/* "relids" are the OIDs of tables of this database, which the caller has locked. */
extern WalFinding wal_search(const LogBreak *within, List *relids);

/* Was a transaction of any database open for the whole break, and has it not aborted?  wal_search() misses its earlier writes. */
extern bool wal_break_was_spanned(const LogBreak *within);

/* Does its ID alone show that this transaction began and committed within the break? */
extern bool wal_break_surely_has_commit(const LogBreak *within, TransactionId xid);

/* The transactions of this database that committed within a break, as far as they can be told. */
typedef struct BreakCommits BreakCommits;

extern BreakCommits *wal_commits_within(const LogBreak *within);

/* Did this transaction or subtransaction commit within the break? */
extern bool wal_commits_include(const BreakCommits *commits, TransactionId xid);

/*
 * Did a transaction that committed after the stored position, and before "end", add rows to these
 * tables?  It may have done so before that position.  This is for a standby.
 */
extern WalFinding wal_search_uncaptured(const CaptureState *state, XLogRecPtr end, List *relids);

/* Is the WAL segment with this position in pg_wal? */
extern bool wal_is_kept_at(XLogRecPtr position);

#endif
