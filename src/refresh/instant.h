/*
 * instant.h
 *	  The instant to which a refresh brings its tables.
 */
#ifndef DT_REFRESH_INSTANT_H
#define DT_REFRESH_INSTANT_H

#include "datatype/timestamp.h"

#include "changelog/offset.h"

typedef struct Instant
{
	TimestampTz timestamp;
	Snapshot snapshot;
	Cut *cut;
	uint64 epoch; /* 0 if the log may lack changes from around this time */
} Instant;

/*
 * Lock the sources first: a snapshot does not survive their rewriting.  The
 * epoch is one that capture_await_epoch() has already returned.
 */
extern Instant instant_take(uint64 epoch, bool await_capture);
extern void instant_release(Instant *instant);

/* Make it the active snapshot, with this transaction's writes so far. */
extern void instant_push_snapshot(const Instant *instant);

#endif
