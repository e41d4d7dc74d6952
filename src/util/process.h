/*
 * process.h
 *	  Start background workers, and what they all do.
 */
#ifndef DT_UTIL_PROCESS_H
#define DT_UTIL_PROCESS_H

#include "postmaster/bgworker.h"

#include "util/shared.h"

/* How soon to try again to start a process, and how long before that is worth a warning. */
#define NO_ROOM_RETRY_MS 20
#define NO_ROOM_PATIENCE_MS 1000

/* A process that is kept running, with a pause after each quick exit. */
typedef struct Supervised
{
	BackgroundWorkerHandle *handle; /* NULL while it is not running */
	TimestampTz started;
	TimestampTz next_start;
	int quick_exits;
	TimestampTz lacks_slot_since; /* or 0 */
} Supervised;

extern void process_describe(BackgroundWorker *worker, ProcessRole role, Oid database);

/*
 * NULL if no worker slot can be spared.  The caller's latch is set when the
 * process stops.  The handle is in TopMemoryContext.  With InvalidOid for a user,
 * it connects as the bootstrap superuser.
 */
extern BackgroundWorkerHandle *process_start(ProcessRole role, Oid database, Oid user, uint64 argument);
extern bool process_has_stopped(BackgroundWorkerHandle *handle);

/* Returns true, once, if it has stopped.  After a failure, its next start is put off. */
extern bool process_note_exit(Supervised *process, bool is_failure);

/* Start it if it is time.  Returns when to call again, or DT_NOEND. */
extern TimestampTz process_supervise(Supervised *process, ProcessRole role, Oid database);

/* Note a quick exit, and put the next start off for twice as long as the last. */
extern void process_back_off(Supervised *process, TimestampTz now);

/* Forget a process that has stopped or been told to, and its quick exits. */
extern void process_forget(Supervised *process);

/* Warn, now and then, that a process cannot be started. */
extern void process_report_no_room(ProcessRole role);

/* The first call of a background worker.  Returns process_start()'s argument. */
extern uint64 process_begin(ProcessRole role);

/* Is it one that a warehouse must leave to its workers? */
extern bool process_setting_is_reserved(const char *name);

/* Sleep until the latch is set or until a time, then handle signals. */
extern void process_sleep_until(TimestampTz until);

/* Call when a dynamic table is gone, to keep the catalog caches from growing. */
extern void process_note_drop(void);

/* Give up on locks after a moment, until the transaction or nest level ends. */
extern void process_limit_lock_waits(void);

/* The same with a longer limit, for a worker that must see open writers out. */
extern void process_allow_writer_waits(void);

#endif
