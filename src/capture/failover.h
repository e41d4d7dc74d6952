/*
 * failover.h
 *	  Keep the slot fit for a standby to take over.
 *
 * These are for the capture worker, which has acquired the slot.  Before PostgreSQL 17 a
 * standby has no copy of a slot, and they have no effect.
 */
#ifndef DT_CAPTURE_FAILOVER_H
#define DT_CAPTURE_FAILOVER_H

#include "access/xlogdefs.h"

/* Mark the slot so that standbys with sync_replication_slots copy it. */
extern void failover_enable(void);

/*
 * How far the slot may be confirmed, given a stored position whose commit is flushed.  The
 * result is at most "stored", and is invalid if the slot has to wait for the standbys.
 */
extern XLogRecPtr failover_confirmable(XLogRecPtr stored);

/* Would storing a later position than "stored" help a standby to get a usable copy of the slot? */
extern bool failover_is_awaited(XLogRecPtr stored);

#endif
