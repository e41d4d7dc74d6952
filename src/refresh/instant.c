/*
 * instant.c
 *	  The instant to which a refresh brings its tables: a snapshot, and its place in the change
 *	  log.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/status.h"
#include "refresh/instant.h"

Instant
instant_take(uint64 epoch, bool await_capture)
{
	Instant instant = {.timestamp = GetCurrentTimestamp(), .epoch = epoch};
	XLogRecPtr wal_end;

	Assert(IsTransactionState());

	/* The snapshot comes first, so that every commit that it sees lies before wal_end. */
	CommandCounterIncrement();
	instant.snapshot = RegisterSnapshot(GetLatestSnapshot());
	wal_end = capture_wal_end();
	instant.cut = cut_from_snapshot(instant.snapshot, wal_end);

	if (await_capture && epoch != 0 && !capture_await(wal_end, epoch))
		instant.epoch = 0;
	return instant;
}

void
instant_release(Instant *instant)
{
	Assert(instant->snapshot != NULL);

	UnregisterSnapshot(instant->snapshot);
	instant->snapshot = NULL;
}

void
instant_push_snapshot(const Instant *instant)
{
	Assert(instant->snapshot != NULL && instant->snapshot->regd_count > 0);

	CommandCounterIncrement();
	PushCopiedSnapshot(instant->snapshot);
	UpdateActiveSnapshotCommandId();
}
