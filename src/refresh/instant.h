/*
 * instant.h
 *	  The instant to which a refresh brings its tables: a snapshot, and its place in the change
 *	  log.
 */
#ifndef DT_REFRESH_INSTANT_H
#define DT_REFRESH_INSTANT_H

#include "datatype/timestamp.h"

#include "changelog/offset.h"

typedef struct Instant
{
	TimestampTz timestamp; /* from just before the snapshot; becomes the data timestamp */
	Snapshot snapshot;	   /* registered; NULL once released */
	Cut *cut;			   /* which logged changes the snapshot sees */
	uint64 epoch;		   /* of the change log; 0 if the log may lack changes from around this time */
} Instant;

/*
 * Take a snapshot of the present.  With "await_capture", also wait until capture has logged every
 * commit that the snapshot sees.  "epoch" is what capture_await_epoch() returned earlier.
 *
 * Lock the sources first: after TRUNCATE or a rewrite, an older snapshot no longer finds their
 * rows.
 */
extern Instant instant_take(uint64 epoch, bool await_capture);

/* Unregister the snapshot, before the transaction ends.  The other fields stay valid. */
extern void instant_release(Instant *instant);

/* Push a copy of the snapshot that also shows this transaction's writes so far.  The caller pops it. */
extern void instant_push_snapshot(const Instant *instant);

#endif
