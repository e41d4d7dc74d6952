/*
 * shared.h
 *	  What the extension's processes share, and how they wake each other.
 */
#ifndef DT_UTIL_SHARED_H
#define DT_UTIL_SHARED_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "storage/condition_variable.h"
#include "storage/latch.h"
#include "storage/lwlock.h"

#include "util/change_stamps.h"
#include "util/process_directory.h"
#include "util/scheduler_request.h"

typedef enum CapturePhase
{
	CAPTURE_DOWN,
	CAPTURE_RESTING, /* stopped until its database's next turn */
	CAPTURE_NO_SLOT, /* not started, as no replication slot can be spared */
	CAPTURE_CREATING_SLOT,
	CAPTURE_RUNNING
} CapturePhase;

typedef struct CaptureStatus
{
	CapturePhase phase;
	TimestampTz since;
	Oid extension;		 /* the installation that this is about */
	uint64 epoch;		 /* names one unbroken run of the log */
	XLogRecPtr position; /* every commit before it is in the log */
	XLogRecPtr awaited;	 /* where the scheduler wants to be woken */
	uint64 heartbeat;	 /* moves while there is progress of any kind */
	char last_error[256];
} CaptureStatus;

/* What a scheduler that has ended its turn tells the next one.  All zero if there was none. */
typedef struct SchedulerNotes
{
	TimestampTz ticks_done_until; /* tasks' schedules have been followed up to here */
	TimestampTz no_restore_since; /* for tasks that wait for a restore to end */
	TimestampTz first_loads_after;
	TimestampTz capture_not_before; /* after it has crashed the server */
	TimestampTz history_trimmed_at;
	TimestampTz lag_miss_recorded_at;
	int lag_miss_cause;
} SchedulerNotes;

/* A database that has, or may have, something to maintain.  Guarded by shared_lock(). */
typedef struct SharedDatabase
{
	Oid database; /* InvalidOid if the entry is free */
	uint64 requests;
	bool has_been_examined; /* by a scheduler, which has stayed */

	/* See scheduler/turns.c. */
	bool has_turn;
	TimestampTz turn_due;	  /* when it next needs one */
	bool scheduler_is_active; /* one was started, and has not left in good order */
	SchedulerNotes notes;

	bool needs_capture;
	bool capture_must_stop;
	TimestampTz capture_awaited_at; /* when a process last waited for it */

	/* While it cannot start a process: since when, and when it last tried. */
	struct
	{
		TimestampTz since;
		TimestampTz asked_at;
	} shortage;

	CaptureStatus capture;
	RequestSlot mailbox;
	ConditionVariable changed;
} SharedDatabase;

/* Whether some database is waiting for a turn. */
typedef enum TurnDemand
{
	TURN_NOT_WANTED,
	TURN_WANTED,
	TURN_AWAITED /* and a process is waiting for that database */
} TurnDemand;

/* What the launcher has found.  Guarded by shared_lock(). */
typedef struct SharedServer
{
	int slots_available; /* background worker slots, less those of other software and the launcher */
	TurnDemand turn_demand;
} SharedServer;

extern void shared_request_memory(void);
extern void shared_attach_memory(void);
extern LWLock *shared_lock(void);

/* Hold shared_lock() for these four, and for as long as their results are used. */
extern SharedServer *shared_server(void);
extern SharedDatabase *shared_database(Oid database);						 /* NULL if it has no entry */
extern SharedDatabase *shared_next_database(const SharedDatabase *previous); /* from NULL to NULL */
extern bool shared_database_is_awaited(const SharedDatabase *entry);

/* For a database's own processes: take shared_lock() exclusively, or exit if it is served no more. */
extern SharedDatabase *shared_lock_own_database(void);

extern List *shared_database_list(void);

/* Have a scheduler look at a database.  False if there is no room. */
extern bool shared_request_database(Oid database);

/*
 * Have this database's capture worker started, or kept running.  That lasts for
 * a moment only, so a process that waits for capture says so again and again.
 */
extern bool shared_request_capture(void);
extern bool shared_capture_is_awaited(const SharedDatabase *entry);

/*
 * Until this transaction ends, the database keeps its scheduler and any
 * replication slot, although it may have nothing to maintain yet.
 */
extern void shared_keep_database_served(void);

/* For the scheduler.  False if a transaction has asked that; else none can until this one ends. */
extern bool shared_try_lock_unused_database(void);

/* For a moment after a process could not be started, idle workers exit. */
extern void shared_note_scarcity(void);
extern bool shared_workers_are_scarce(void);

/* Once this transaction has ended, wake the launcher or the scheduler, which is started if need be. */
extern void shared_wake_after_transaction(ProcessRole role);

/* When the launcher last reloaded the configuration, or 0. */
extern void shared_note_reload(TimestampTz time);
extern TimestampTz shared_reload_time(void);

/* Moves whenever any database starts or stops tracking a table. */
extern uint64 shared_tracking_version(void);
extern void shared_advance_tracking_version(void);

#endif
