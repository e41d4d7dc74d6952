/*
 * slot.h
 *	  The database's replication slot, and the stored position that it follows.
 */
#ifndef DT_CAPTURE_SLOT_H
#define DT_CAPTURE_SLOT_H

#include "access/xlogdefs.h"

typedef struct CaptureState
{
	uint64 epoch;
	XLogRecPtr position; /* commits before it are in the log, and no others */
	int64 next_batch;
	Oid tablespace; /* the database's when the position was stored */

	/* Only read, never stored. */
	bool is_stored;
	bool is_foreign; /* it was stored by another database, of which this is a copy */
	TransactionId stored_by;
} CaptureState;

extern bool slot_exists(void);

/*
 * Acquire the slot.  If it cannot carry on from the stored position, make a
 * new one and begin a new epoch.  Call it outside a transaction.
 */
extern CaptureState slot_acquire(Oid extension);

/* Was the stored position made by another database, of which this is a copy? */
extern bool slot_state_is_foreign(void);

/* Whatever capture is doing: is the slot gone, or the stored position of another epoch? */
extern bool slot_has_lost_epoch(uint64 epoch);

extern void slot_store_state(const CaptureState *state);

/* Drop it if it exists, waiting for its user to let go. */
extern void slot_drop(void);

/* Drop it and forget its position, so that any later slot begins a new epoch.  Capture must not be running. */
extern void slot_discard(void);

#endif
