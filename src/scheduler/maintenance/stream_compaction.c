/*
 * stream_compaction.c
 *	  Find the streams that hold much of the change log, and have a worker compact them.
 *
 * About once a second, the scheduler begins a "cycle" over the streams, and compares how much
 * of the log each holds with its CompactionPlan.  A cycle is spread over as many passes as it
 * needs.  What was measured is remembered for as long as an offset stays where it is, so each
 * batch is read only once.  Measuring takes no lock on a stream and plans no view.
 *
 * One job runs at a time, and the cycle goes on from the next stream when it is over.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "capture/status.h"
#include "changelog/log.h"
#include "scheduler/maintenance/stream_compaction.h"
#include "scheduler/pool/pool_manager.h"
#include "scheduler/transaction.h"
#include "stream/compaction.h"
#include "stream/gap.h"

#define CYCLE_INTERVAL_MS 1000
#define TIME_SLICE_MS 5
#define BATCHES_PER_CHECK 256

/* Changes that have waited for less than this may be about to be consumed. */
#define MIN_WAIT_MS 2000

typedef struct MeasuredLogKey
{
	Oid stream;
	Oid source;
	XLogRecPtr detached_at; /* 0 for an ordinary offset */
} MeasuredLogKey;

/* How much of the log behind one offset has been measured. */
typedef struct MeasuredLog
{
	MeasuredLogKey key;
	uint64 cycle;	  /* the number of the last cycle that used this entry */
	int64 from_batch; /* the offset's batch; the entry is void once that moves */
	LogSize size;
} MeasuredLog;

/* One transaction's work on one stream. */
typedef struct StreamCheck
{
	Oid relid;
	bool has_more; /* it stopped at BATCHES_PER_CHECK, so the stream must be checked again */
	bool has_grown;
	bool is_due;
	bool will_be_due; /* even if nothing more is written */
} StreamCheck;

static HTAB *measured_logs;
static bool has_job;

static struct
{
	uint64 number;
	List *pending; /* the OIDs of the streams that are yet to be checked, in TopMemoryContext */
	TimestampTz started;
	XLogRecPtr wal_end; /* the end of the WAL when the cycle started */
	bool must_repeat;	/* the next cycle cannot be skipped */
} cycle;

/* The remembered size of the log behind an offset, for the caller to add to. */
static LogSize *
measured_so_far(Oid stream, const LogOffset *offset)
{
	MeasuredLogKey key = {stream, offset->source, offset->detached != NULL ? offset->detached->lsn : InvalidXLogRecPtr};
	bool found;
	MeasuredLog *entry = hash_search(measured_logs, &key, HASH_ENTER, &found);

	if (!found || entry->from_batch != offset->batch)
		*entry = (MeasuredLog){.key = key, .from_batch = offset->batch};
	entry->cycle = cycle.number;
	return &entry->size;
}

/* Measure further batches.  Returns the sum over the stream's logs, which is too low if check->has_more. */
static LogSize
measure_logs(StreamCheck *check)
{
	LogSize total = {.oldest = DT_NOEND};
	ListCell *cell;

	foreach(cell, offset_read_all(check->relid))
	{
		LogSize *size = measured_so_far(check->relid, lfirst(cell));
		int64 before = size->bytes;

		if (!check->has_more)
			check->has_more = !changelog_measure(lfirst(cell), size, BATCHES_PER_CHECK);
		check->has_grown |= size->bytes > before;
		total.changes += size->changes;
		total.bytes += size->bytes;
		if (size->oldest != 0)
			total.oldest = Min(total.oldest, size->oldest);
	}
	return total;
}

static void
check_stream(void *arg)
{
	StreamCheck *check = arg;
	const StreamProgress *progress = progress_read(check->relid);
	TimestampTz now = GetCurrentTimestamp();
	CompactionPlan plan;
	LogSize log;

	if (progress == NULL)
		return;
	plan = compaction_plan(progress);
	if (progress_stale_reason(check->relid) != NULL || gap_read(check->relid, NULL) != NULL ||
		(progress->epoch != 0 && progress->epoch != capture_status().epoch))
	{
		check->will_be_due = compaction_must_discard(progress);
		check->is_due = check->will_be_due && now >= plan.not_before;
		return;
	}
	log = measure_logs(check);
	check->will_be_due = log.changes > 0 && (log.bytes >= plan.log_bytes || plan.when_quiet);
	check->is_due = check->will_be_due && (log.bytes >= plan.log_bytes || !check->has_grown) && now >= plan.not_before &&
					TimestampDifferenceExceeds(log.oldest, now, MIN_WAIT_MS);
}

static void
list_streams(void *arg)
{
	List *relids = private_table_keys(PRIVATE_STREAMS);
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	cycle.pending = list_copy(relids);
	MemoryContextSwitchTo(caller);
}

/* Forget the measurements that the last cycle did not use. */
static void
forget_unused(void)
{
	HASH_SEQ_STATUS scan;

	hash_seq_init(&scan, measured_logs);
	for (MeasuredLog *entry; (entry = hash_seq_search(&scan)) != NULL;)
		if (entry->cycle != cycle.number)
			hash_search(measured_logs, &entry->key, HASH_REMOVE, NULL);
}

/* Start a cycle, unless the last left nothing to do and no WAL has been written since. */
static void
start_cycle(TimestampTz now)
{
	HASHCTL control = {.keysize = sizeof(MeasuredLogKey), .entrysize = sizeof(MeasuredLog)};
	XLogRecPtr wal_end = capture_wal_end();

	cycle.started = now;
	if (wal_end == cycle.wal_end && !cycle.must_repeat)
		return;
	if (measured_logs == NULL)
		measured_logs = hash_create("logs of streams", 16, &control, HASH_ELEM | HASH_BLOBS);
	forget_unused();
	cycle.number++;
	cycle.wal_end = wal_end;
	cycle.must_repeat = !scheduler_try_transaction(list_streams, NULL);
}

TimestampTz
stream_compaction_work(void)
{
	TimestampTz start = GetCurrentTimestamp();

	if (!has_job && cycle.pending == NIL && TimestampDifferenceExceeds(cycle.started, start, CYCLE_INTERVAL_MS))
		start_cycle(start);
	while (!has_job && cycle.pending != NIL)
	{
		StreamCheck check = {llast_oid(cycle.pending)};
		Job job = {JOB_COMPACTION, check.relid, start, start};

		if (TimestampDifferenceExceeds(start, GetCurrentTimestamp(), TIME_SLICE_MS))
			return start;
		if (!scheduler_try_transaction(check_stream, &check))
			check = (StreamCheck){.will_be_due = true};
		cycle.must_repeat |= check.will_be_due;

		/* A job that gets no worker is offered again in the next round, for which the pool manager asks. */
		if (check.is_due && !(has_job = pool_manager_submit(pool_manager_find(INTERNAL_WAREHOUSE), &job)))
			break;
		if (check.is_due || !check.has_more)
			cycle.pending = list_delete_last(cycle.pending);
	}

	/* The scheduler wakes at least once a second, which is often enough for the next cycle. */
	return DT_NOEND;
}

void
stream_compaction_end_job(void)
{
	has_job = false;
}
