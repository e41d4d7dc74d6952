/*
 * status.h
 *	  How far capture has got: publishing it, and waiting for it.
 */
#ifndef DT_CAPTURE_STATUS_H
#define DT_CAPTURE_STATUS_H

#include "util/shared.h"

extern CaptureStatus capture_status(void);

/*
 * The epoch of the log, waiting for capture to start if need be.  It covers
 * whatever a later snapshot misses.  0 until CREATE EXTENSION has committed, and
 * while no replication slot can be spared.
 */
extern uint64 capture_await_epoch(void);

/*
 * In a new copy of a database, the scheduler first discards the original's runs
 * of tasks and requests for them.  Wait until it has, before asking for a run.
 */
extern void capture_await_own_state(void);

/* The end of the WAL, which is past every commit that is visible now. */
extern XLogRecPtr capture_wal_end(void);

/* Have capture go on to a position, without waiting for it. */
extern void capture_request(XLogRecPtr position);

/* Wait until it is there.  False if the epoch ended first. */
extern bool capture_await(XLogRecPtr position, uint64 epoch);

/* Is it the error with which one of those waits gives up? */
extern bool capture_error_is_stall(const ErrorData *error);

/* Have the scheduler woken when capture passes a position. */
extern void capture_wake_scheduler_at(XLogRecPtr position);

/* For the capture worker. */
extern void capture_publish_phase(CapturePhase phase, Oid extension, uint64 epoch);
extern void capture_publish_position(XLogRecPtr position);
extern void capture_publish_error(const char *message);
extern void capture_heartbeat(void);
extern bool capture_must_stop(void);

#endif
