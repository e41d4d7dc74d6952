/*
 * worker.c
 *	  The capture worker: decode WAL into the change log, round after round.
 *
 * Readers wake it when they need it, and otherwise it polls gently.  Waking it
 * on every commit would cost most of a core.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlogutils.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "replication/decode.h"
#include "replication/logical.h"
#include "replication/slot.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "storage/sinval.h"
#include "storage/standby.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/failover.h"
#include "capture/plugin.h"
#include "capture/slot.h"
#include "capture/status.h"
#include "capture/tracking.h"
#include "catalog/private_table.h"
#include "internals/early_decoding.h"
#include "internals/partition_move.h"
#include "util/attempt.h"
#include "util/process.h"
#include "internals/replication_origin.h"

#define POLL_MS 100
#define CONFIRM_MS 1000
#define WAL_PER_ROUND (8 * 1024 * 1024)

/* More WAL than this is not just the echo of our own writes. */
#define NOTABLE_WAL (1024 * 1024)

PGDLLEXPORT void dt_capture_main(Datum argument);

typedef struct Capture
{
	Oid extension;
	LogicalDecodingContext *decoding;
	EarlyDecoding *early_decoding; /* NULL once the slot has been confirmed */
	CaptureState stored;
	XLogRecPtr flushed;	   /* how far the last finished round could see */
	bool others_committed; /* since the stored position */
	List *own_commits;	   /* the XIDs of our rounds, until their commits are decoded */
	TimestampTz confirmed_at;
	List *tracked;
	uint64 tracking_version;
	uint64 invalidations_seen;
	XLogRecPtr invalidations_end; /* the commits that sent those lie before this */
} Capture;

/* The flush position can fall inside a record; the reader resumes later. */
static int
read_flushed_page(XLogReaderState *reader, XLogRecPtr page, int length, XLogRecPtr record, char *buffer)
{
	if (page + length > GetFlushRecPtr(NULL))
		return -1;
	return read_local_xlog_page(reader, page, length, record, buffer);
}

/*
 * This must happen inside a transaction.  Outside one, PostgreSQL flags the
 * process as decoding, and other snapshots then overlook its transactions.
 */
static void
open_decoding(Capture *capture)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	transaction_begin();
	capture->decoding = CreateDecodingContext(capture->stored.position, NIL, false,
											  XL_ROUTINE(.page_read = read_flushed_page,
														 .segment_open = wal_segment_open,
														 .segment_close = wal_segment_close),
											  NULL, NULL, NULL);
	capture->invalidations_end = capture_wal_end();
	XLogBeginRead(capture->decoding->reader, MyReplicationSlot->data.restart_lsn);
	if (XLogRecPtrIsInvalid(MyReplicationSlot->data.confirmed_flush))
		capture->early_decoding = early_decoding_begin(capture->decoding, capture_wal_end, capture_heartbeat);
	else
		failover_enable();
	transaction_commit();
	InvalidateSystemCaches();
	MemoryContextSwitchTo(caller);
}

/* Waiting here could make DROP EXTENSION the victim of a deadlock. */
static bool
lock_storage(const Capture *capture)
{
	static const char *const names[] = {PRIVATE_CAPTURE, PRIVATE_LOG, PRIVATE_SOURCES};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (installed_extension() != capture->extension)
			proc_exit(0);
		if (!ConditionalLockRelationOid(private_table_relid(names[i]), RowExclusiveLock))
			return false;
	}
	return true;
}

/* Whoever committed before "flushed" was read had entered its table by then. */
static void
update_tracked(Capture *capture)
{
	uint64 version = shared_tracking_version();
	List *tracked;
	MemoryContext caller;

	if (version == capture->tracking_version)
		return;
	tracked = tracking_candidates();
	caller = MemoryContextSwitchTo(TopMemoryContext);
	list_free(capture->tracked);
	capture->tracked = list_copy(tracked);
	capture->tracking_version = version;
	MemoryContextSwitchTo(caller);
}

/*
 * A commit is a reason to store the position, unless it is our own or belongs
 * to another database.  There it may be that of another capture worker, and
 * the two would answer each other's commits for ever.  So would the successive
 * workers of a database that takes turns: each decodes the commit that stored
 * the position, and again some of what lies before that position.
 */
static void
note_transaction_record(Capture *capture, XLogReaderState *reader)
{
	xl_xact_parsed_commit commit;

	if (reader->EndRecPtr <= capture->stored.position)
		return;
	if ((XLogRecGetInfo(reader) & XLOG_XACT_OPMASK) != XLOG_XACT_COMMIT)
		capture->others_committed = true;
	else if (capture->own_commits != NIL && linitial_int(capture->own_commits) == (int) XLogRecGetXid(reader))
		capture->own_commits = list_delete_first(capture->own_commits);
	else if (XLogRecGetXid(reader) != capture->stored.stored_by)
	{
		ParseCommitRecord(XLogRecGetInfo(reader), (xl_xact_commit *) XLogRecGetData(reader), &commit);
		capture->others_committed |= commit.dbId == MyDatabaseId;
	}
}

/* Returns false if it stopped early, to let readers have what there is. */
static bool
decode_until(Capture *capture, XLogRecPtr flushed)
{
	XLogReaderState *reader = capture->decoding->reader;
	XLogRecPtr pause_at = reader->EndRecPtr + WAL_PER_ROUND;
	ResourceOwner owner = CurrentResourceOwner;

	/* The reader allocates its buffers as it comes to need them. */
	MemoryContext caller = MemoryContextSwitchTo(capture->decoding->context);

	while (reader->EndRecPtr < Min(flushed, pause_at))
	{
		char *error = NULL;

		CHECK_FOR_INTERRUPTS();
		if (XLogReadRecord(reader, &error) == NULL)
		{
			if (error != NULL)
				ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED), errmsg("could not read WAL: %s", error)));
			break;
		}
		if (XLogRecGetRmid(reader) == RM_XACT_ID)
			note_transaction_record(capture, reader);
		partition_move_mark_record(reader);
		if (capture->early_decoding != NULL)
			early_decoding_process_record(capture->early_decoding);
		else
			LogicalDecodingProcessRecord(capture->decoding, reader);

		/* Each commit is decoded in a subtransaction, which leaves these changed. */
		CurrentResourceOwner = owner;
		MemoryContextSwitchTo(capture->decoding->context);
	}
	MemoryContextSwitchTo(caller);
	return reader->EndRecPtr < pause_at;
}

static XLogRecPtr
decoded_position(const Capture *capture)
{
	return Max(capture->decoding->reader->EndRecPtr, capture->stored.position);
}

static bool
may_confirm(const Capture *capture)
{
	return TimestampDifferenceExceeds(capture->confirmed_at, GetCurrentTimestamp(), CONFIRM_MS);
}

/*
 * The slot can follow only a stored position.  Storing one writes WAL, which
 * must not be reason enough to store the next.
 */
static bool
slot_should_advance(const Capture *capture)
{
	const ReplicationSlot *slot = MyReplicationSlot;

	if (capture->early_decoding != NULL)
		return early_decoding_end_position(capture->early_decoding) > capture->stored.position &&
			   early_decoding_end_position(capture->early_decoding) < decoded_position(capture);
	return may_confirm(capture) &&
		   (capture->others_committed || failover_is_awaited(capture->stored.position) ||
			decoded_position(capture) >= capture->stored.position + NOTABLE_WAL ||
			(slot->candidate_restart_valid > capture->stored.position &&
			 slot->candidate_restart_lsn >= slot->data.restart_lsn + NOTABLE_WAL));
}

/*
 * Decoding fills the caches with catalog rows as they once were.  They are as
 * good for our own writes, unless a round began before a change of the catalog
 * whose invalidation we have already had.
 */
static bool
caches_may_be_outdated(Capture *capture, XLogRecPtr round_start)
{
	if (capture->invalidations_seen != SharedInvalidMessageCounter)
	{
		capture->invalidations_seen = SharedInvalidMessageCounter;
		capture->invalidations_end = capture_wal_end();
	}
	return round_start < capture->invalidations_end;
}

/* Append the spool to the log and store the position, if need be.  Returns the relations that changed. */
static List *
write_round(Capture *capture, Spool *spool)
{
	ErrorContextCallback scope;
	List *changed;

	undecoded_begin(&scope);
	changed = spool_write(spool, &capture->stored.next_batch);
	if (changed != NIL || slot_should_advance(capture))
	{
		capture->stored.position = decoded_position(capture);
		capture->others_committed = false;
		slot_store_state(&capture->stored);
	}
	undecoded_end(&scope);

	if (TransactionIdIsValid(GetTopTransactionIdIfAny()))
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		capture->own_commits = lappend_int(capture->own_commits, (int) GetTopTransactionId());
		MemoryContextSwitchTo(caller);
	}
	return changed;
}

/* Returns false if the next round should follow at once. */
static bool
run_round(Capture *capture, XLogRecPtr flushed)
{
	XLogRecPtr start = capture->decoding->reader->EndRecPtr;
	Spool *spool;
	List *changed;
	ListCell *cell;
	bool finished;

	transaction_begin();
	if (!lock_storage(capture))
	{
		transaction_commit();
		return true;
	}
	update_tracked(capture);

	spool = spool_create(capture->tracked);
	plugin_attach(spool);
	finished = decode_until(capture, flushed);
	if (plugin_detach() && caches_may_be_outdated(capture, start))
		InvalidateSystemCaches();

	changed = write_round(capture, spool);
	transaction_commit();

	foreach(cell, changed)
		shared_stamp_change(lfirst_oid(cell));
	capture_publish_position(decoded_position(capture));
	if (finished)
		capture->flushed = flushed;
	return finished;
}

/* Confirm the slot for the first time, as soon as early decoding allows it. */
static void
try_to_end_early_decoding(Capture *capture)
{
	XLogRecPtr end = early_decoding_end_position(capture->early_decoding);

	early_decoding_advance(capture->early_decoding);
	if (XLogRecPtrIsInvalid(end) || end > capture->stored.position)
		return;

	/* A crash must not take back the commit that stored the position. */
	XLogFlush(capture_wal_end());
	LogicalConfirmReceivedLocation(capture->stored.position);
	ReplicationSlotMarkDirty();
	ReplicationSlotSave();
	failover_enable();
	capture->early_decoding = NULL;
}

static void
confirm_slot(Capture *capture)
{
	XLogRecPtr position;

	if (MyReplicationSlot->data.confirmed_flush >= capture->stored.position || !may_confirm(capture))
		return;

	/* A crash must not take back the commit that stored the position. */
	XLogFlush(capture_wal_end());
	position = failover_confirmable(capture->stored.position);
	capture->confirmed_at = GetCurrentTimestamp();
	if (XLogRecPtrIsInvalid(position))
		return;
	LogicalConfirmReceivedLocation(position);
	ReplicationSlotMarkDirty();
}

static void
advance_slot(Capture *capture)
{
	if (capture->early_decoding != NULL)
		try_to_end_early_decoding(capture);
	else
		confirm_slot(capture);
}

/*
 * The next capture worker has to decode again from the slot's restart_lsn.  That
 * moves only to a running-xacts record, which PostgreSQL writes every 15 seconds.
 */
static void
prepare_to_rest(Capture *capture)
{
	if (decoded_position(capture) < MyReplicationSlot->data.restart_lsn + NOTABLE_WAL)
		return;
	XLogFlush(LogStandbySnapshot());
	capture->confirmed_at = 0;
	(void) run_round(capture, GetFlushRecPtr(NULL));
	advance_slot(capture);
}

static void
run_capture(void)
{
	MemoryContext round_context = AllocSetContextCreate(TopMemoryContext, "capture round", ALLOCSET_DEFAULT_SIZES);
	Capture capture = {0};

	MemoryContextSwitchTo(round_context);
	transaction_begin();
	capture.extension = installed_extension();
	transaction_commit();
	if (!OidIsValid(capture.extension))
		return;

	capture.stored = slot_acquire(capture.extension);
	open_decoding(&capture);
	capture_publish_phase(CAPTURE_RUNNING, capture.extension, capture.stored.epoch);

	while (!capture_must_stop())
	{
		XLogRecPtr flushed = GetFlushRecPtr(NULL);
		bool idle = (flushed == capture.flushed && !slot_should_advance(&capture)) || run_round(&capture, flushed);

		advance_slot(&capture);
		MemoryContextReset(round_context);
		pgstat_report_stat(false);
		process_sleep_until(TimestampTzPlusMilliseconds(GetCurrentTimestamp(), idle ? POLL_MS : 0));
	}
	prepare_to_rest(&capture);
	capture_publish_phase(CAPTURE_RESTING, capture.extension, capture.stored.epoch);
}

static void
mark_down(int code, Datum argument)
{
	SharedDatabase *entry;

	LWLockReleaseAll();
	LWLockAcquire(shared_lock(), LW_EXCLUSIVE);
	entry = shared_database(MyDatabaseId);
	if (entry != NULL && (code != 0 || entry->capture.phase != CAPTURE_RESTING))
		entry->capture.phase = CAPTURE_DOWN;
	LWLockRelease(shared_lock());
}

void
dt_capture_main(Datum argument)
{
	process_begin(ROLE_CAPTURE);
	before_shmem_exit(mark_down, (Datum) 0);
	plugin_enable();

	/* A transaction that did not fit a limit meant for queries would stop capture for good. */
	SetConfigOption("temp_file_limit", "-1", PGC_SUSET, PGC_S_OVERRIDE);

	PG_TRY();
	{
		run_capture();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(TopMemoryContext);
		LWLockReleaseAll();
		capture_publish_error(CopyErrorData()->message);
		PG_RE_THROW();
	}
	PG_END_TRY();
}
