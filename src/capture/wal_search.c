/*
 * wal_search.c
 *	  Look for writes and commits in the WAL of a break, which capture did not decode.
 *
 * A row that was inserted and deleted within a break leaves a table as it was, so only the
 * WAL can tell of it.  This reads as much of the break as pg_wal still has.  For the part
 * that is gone there are two other proofs:
 *
 * - In a copied or upgraded database, that part belongs to the original, whose log must
 *   therefore have been sealed.
 * - In the same database, no transaction that began in that part may have committed.
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "access/transam.h"
#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogutils.h"
#include "catalog/pg_control.h"
#include "catalog/storage_xlog.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/procarray.h"
#include "storage/standbydefs.h"
#include "utils/hsearch.h"

#include "capture/wal_search.h"
#include "catalog/relation.h"
#include "internals/decoding_compat.h"
#include "internals/old_xacts.h"
#include "util/attempt.h"

/* The arguments and the result of search_break() and search_uncaptured(). */
typedef struct WalSearch
{
	const LogBreak *within;
	List *filenodes;
	TransactionId first_xid; /* this and all later transactions began in the WAL that was read; or invalid */
	WalFinding finding;
	HTAB *commits; /* if not NULL, gets the commits that began_within() does not account for */

	/* For wal_search_uncaptured(), and otherwise NULL. */
	const CaptureState *state;
	HTAB *writers;		/* the IDs of the transactions that were seen to add rows */
	bool began_earlier; /* an uncaptured transaction may have written before the WAL that was read */
} WalSearch;

struct BreakCommits
{
	const LogBreak *within;
	HTAB *others; /* the IDs of those that began_within() does not account for */
};

/* The numbers of the segments in pg_wal, of any timeline, as an array of *count. */
static XLogSegNo *
list_segments(int *count)
{
	DIR *directory = AllocateDir(XLOGDIR);
	StringInfoData numbers;

	initStringInfo(&numbers);
	for (struct dirent *entry; (entry = ReadDir(directory, XLOGDIR)) != NULL;)
	{
		TimeLineID timeline;
		XLogSegNo segment;

		if (!IsXLogFileName(entry->d_name))
			continue;
		XLogFromFileName(entry->d_name, &timeline, &segment, wal_segment_size);
		appendBinaryStringInfo(&numbers, (const char *) &segment, sizeof(segment));
	}
	FreeDir(directory);
	*count = numbers.len / (int) sizeof(XLogSegNo);
	return (XLogSegNo *) numbers.data;
}

static int
compare_descending(const void *a, const void *b)
{
	return (*(const XLogSegNo *) a < *(const XLogSegNo *) b) - (*(const XLogSegNo *) a > *(const XLogSegNo *) b);
}

/* Where the unbroken run of segments begins that has this position.  The result is past it if its own is gone. */
static XLogRecPtr
kept_since(XLogRecPtr position)
{
	int count;
	XLogSegNo *segments = list_segments(&count);
	XLogSegNo first = position / wal_segment_size + 1;

	qsort(segments, count, sizeof(XLogSegNo), compare_descending);
	for (int i = 0; i < count; i++)
		if (segments[i] == first - 1)
			first--;
	return first * wal_segment_size;
}

bool
wal_is_kept_at(XLogRecPtr position)
{
	return kept_since(position) <= position;
}

static bool
is_searched(const WalSearch *search, RelFileLocator locator)
{
	return locator_database(locator) == MyDatabaseId && list_member_oid(search->filenodes, locator_filenode(locator));
}

/*
 * Does the record add a row to one of the tables, or give one a new file?  A row that came and
 * went was added by an insert or an update, or else it lay in a file that has been replaced.
 * Copying a database creates files too.
 */
static bool
adds_row(const WalSearch *search, XLogReaderState *reader)
{
	uint8 operation = XLogRecGetInfo(reader) & XLOG_HEAP_OPMASK;
	RmgrId manager = XLogRecGetRmid(reader);
	RelFileLocator locator;

	if (manager == RM_SMGR_ID && (XLogRecGetInfo(reader) & ~XLR_INFO_MASK) == XLOG_SMGR_CREATE)
		return !search->within->is_copy && is_searched(search, created_locator((xl_smgr_create *) XLogRecGetData(reader)));
	if (!(manager == RM_HEAP_ID && (operation == XLOG_HEAP_INSERT || operation == XLOG_HEAP_UPDATE || operation == XLOG_HEAP_HOT_UPDATE)) &&
		!(manager == RM_HEAP2_ID && operation == XLOG_HEAP2_MULTI_INSERT))
		return false;
	XLogRecGetBlockTag(reader, 0, &locator, NULL, NULL);
	return is_searched(search, locator);
}

/* The next transaction ID that the record tells of, or an invalid one. */
static TransactionId
next_xid_at(XLogReaderState *reader)
{
	uint8 info = XLogRecGetInfo(reader) & ~XLR_INFO_MASK;

	if (XLogRecGetRmid(reader) == RM_STANDBY_ID && info == XLOG_RUNNING_XACTS)
		return ((xl_running_xacts *) XLogRecGetData(reader))->nextXid;
	if (XLogRecGetRmid(reader) == RM_XLOG_ID && info == XLOG_CHECKPOINT_SHUTDOWN)
		return XidFromFullTransactionId(((CheckPoint *) XLogRecGetData(reader))->nextXid);
	return InvalidTransactionId;
}

/* Has the transaction committed, or may it yet?  An old one's fate may be forgotten. */
static bool
may_count(TransactionId xid)
{
	return !TransactionIdIsNormal(xid) || TransactionIdIsInProgress(xid) || TransactionIdDidCommit(xid);
}

/* Did the transaction begin after the log's end, and end before the new slot was made? */
static bool
began_within(const LogBreak *within, TransactionId xid)
{
	uint64 full_xid = xid_with_epoch(xid);

	return within->last_xid != 0 && full_xid > within->last_xid && cut_covers(within->cut, full_xid, InvalidXLogRecPtr);
}

static void
note_commit(const WalSearch *search, XLogReaderState *reader)
{
	xl_xact_parsed_commit commit;
	TransactionId xid = parse_if_commit(reader, &commit);

	if (!TransactionIdIsValid(xid) || commit.dbId != MyDatabaseId)
		return;
	for (int i = 0; i <= commit.nsubxacts; i++)
	{
		const TransactionId *part = i < commit.nsubxacts ? &commit.subxacts[i] : &xid;

		if (!began_within(search->within, *part))
			(void) hash_search(search->commits, part, HASH_ENTER, NULL);
	}
}

/* A transaction whose ID is not below that of the one which stored the position began after the position. */
static bool
commits_uncaptured_row(WalSearch *search, XLogReaderState *reader)
{
	xl_xact_parsed_commit commit;
	TransactionId xid = XLogRecGetXid(reader);

	if (adds_row(search, reader))
		(void) hash_search(search->writers, &xid, HASH_ENTER, NULL);
	xid = parse_if_commit(reader, &commit);
	if (!TransactionIdIsValid(xid) || reader->EndRecPtr <= search->state->position || (OidIsValid(commit.dbId) && commit.dbId != MyDatabaseId))
		return false;
	for (int i = 0; i <= commit.nsubxacts; i++)
		if (hash_search(search->writers, i < commit.nsubxacts ? &commit.subxacts[i] : &xid, HASH_FIND, NULL) != NULL)
			return true;
	if ((!TransactionIdIsNormal(search->state->stored_by) || TransactionIdPrecedes(xid, search->state->stored_by)) &&
		(!TransactionIdIsValid(search->first_xid) || TransactionIdPrecedes(xid, search->first_xid)))
		search->began_earlier = true;
	return false;
}

/* Read from the first record at or after "start" to the break's end.  Returns whether one adds a row that counts. */
static bool
read_records(WalSearch *search, XLogReaderState *reader, XLogRecPtr start)
{
	char *error = NULL;

	if (XLogRecPtrIsInvalid(XLogFindNextRecord(reader, start)))
		elog(ERROR, "could not find a WAL record after %X/%X", LSN_FORMAT_ARGS(start));
	while (reader->EndRecPtr < search->within->began)
	{
		CHECK_FOR_INTERRUPTS();
		if (XLogReadRecord(reader, &error) == NULL)
			elog(ERROR, "could not read WAL: %s", error != NULL ? error : "it ends early");
		if (!TransactionIdIsValid(search->first_xid))
			search->first_xid = next_xid_at(reader);
		if (search->commits != NULL)
			note_commit(search, reader);
		if (search->state != NULL ? commits_uncaptured_row(search, reader) : adds_row(search, reader) && may_count(XLogRecGetXid(reader)))
			return true;
	}
	return false;
}

static bool
finds_row(WalSearch *search, XLogRecPtr start)
{
	XLogReaderState *reader = XLogReaderAllocate(wal_segment_size, NULL,
												 XL_ROUTINE(.page_read = read_local_xlog_page_no_wait,
															.segment_open = wal_segment_open,
															.segment_close = wal_segment_close),
												 palloc0(sizeof(ReadLocalXLogPageNoWaitPrivate)));
	volatile bool found = false;

	if (reader == NULL)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory")));
	PG_TRY();
	{
		found = read_records(search, reader, start);
	}
	PG_FINALLY();
	{
		/* No resource owner would close the reader's file. */
		XLogReaderFree(reader);
	}
	PG_END_TRY();
	return found;
}

/* Can a transaction have committed that began after the log's end, but before the WAL that was read? */
static bool
may_hide_commit(const WalSearch *search)
{
	const LogBreak *within = search->within;
	uint64 end = TransactionIdIsValid(search->first_xid) ? xid_with_epoch(search->first_xid) : within->cut->xmax;

	if (within->last_xid == 0)
		return true;
	for (uint64 xid = within->last_xid + 1; xid < end; xid++)
	{
		CHECK_FOR_INTERRUPTS();
		if (TransactionIdIsNormal((TransactionId) xid) && may_count((TransactionId) xid))
			return true;
	}
	return false;
}

static void
search_break(void *arg)
{
	WalSearch *search = arg;
	const LogBreak *within = search->within;
	XLogRecPtr start = Max(within->ended, kept_since(within->began - 1));

	if (start >= within->began)
		return;
	if (finds_row(search, start))
		search->finding = WAL_TOUCHED;
	else if (within->is_copy ? within->is_sealed : start == within->ended || !may_hide_commit(search))
		search->finding = WAL_UNTOUCHED;
}

/* Begin further and further back, until the WAL that is read has the whole of each uncaptured transaction. */
static void
search_uncaptured(void *arg)
{
	WalSearch *search = arg;
	XLogRecPtr position = search->state->position;
	XLogRecPtr oldest = kept_since(search->within->began - 1);
	XLogRecPtr start = position;

	for (uint64 distance = 0; oldest <= position; distance = Max(4 * distance, (uint64) wal_segment_size))
	{
		search->first_xid = InvalidTransactionId;
		search->began_earlier = false;
		if (finds_row(search, start))
			search->finding = WAL_TOUCHED;
		else if (!search->began_earlier)
			search->finding = WAL_UNTOUCHED;
		if (search->finding != WAL_UNKNOWN || start == oldest)
			return;

		/* The rest of a segment that was switched early has no record to begin at. */
		start = position - Min(distance, position - oldest);
		start -= XLogSegmentOffset(start, wal_segment_size);
	}
}

/* An error is no finding: a checkpoint can remove a segment while it is being read. */
static void
try_to_search(WalSearch *search)
{
	ErrorData *error = attempt_subtransaction(search->state != NULL ? search_uncaptured : search_break, search);

	if (error != NULL && error_is_interruption(error))
		ReThrowError(error);
	if (error != NULL)
		ereport(LOG, (errmsg("dynamic_tables could not search the WAL that was not captured: %s", error->message)));
}

WalFinding
wal_search(const LogBreak *within, List *relids)
{
	WalSearch search = {within, NIL, InvalidTransactionId, WAL_UNKNOWN};
	ListCell *cell;

	foreach(cell, relids)
		search.filenodes = lappend_oid(search.filenodes, relation_filenode_under(lfirst_oid(cell), NULL));
	try_to_search(&search);
	return search.finding;
}

WalFinding
wal_search_uncaptured(const CaptureState *state, XLogRecPtr end, List *relids)
{
	HASHCTL control = {.keysize = sizeof(TransactionId), .entrysize = sizeof(TransactionId), .hcxt = CurrentMemoryContext};
	WalSearch search = {.within = &(LogBreak){.began = end}, .finding = WAL_UNKNOWN, .state = state};
	ListCell *cell;

	if (state->position >= end)
		return WAL_UNTOUCHED;
	foreach(cell, relids)
		search.filenodes = lappend_oid(search.filenodes, relation_filenode_under(lfirst_oid(cell), NULL));
	search.writers = hash_create("writers of tables", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	try_to_search(&search);
	hash_destroy(search.writers);
	return search.finding;
}

BreakCommits *
wal_commits_within(const LogBreak *within)
{
	HASHCTL control = {.keysize = sizeof(TransactionId), .entrysize = sizeof(TransactionId), .hcxt = CurrentMemoryContext};
	BreakCommits *commits = palloc(sizeof(BreakCommits));

	*commits = (BreakCommits){within, hash_create("commits of a break", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};
	try_to_search(&(WalSearch){.within = within, .commits = commits->others});
	return commits;
}

bool
wal_commits_include(const BreakCommits *commits, TransactionId xid)
{
	if (!TransactionIdIsNormal(xid))
		return false;
	return began_within(commits->within, xid) ? TransactionIdDidCommit(xid) : hash_search(commits->others, &xid, HASH_FIND, NULL) != NULL;
}
