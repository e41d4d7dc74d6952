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

#include "util/scheduler_request.h"

typedef enum ProcessRole
{
	ROLE_LAUNCHER,
	ROLE_SCHEDULER,
	ROLE_CAPTURE,
	ROLE_TASK_WORKER,
	ROLE_WORKER
} ProcessRole;

#define ROLE_BIT(role) (1U << (role))
#define ALL_ROLES (ROLE_BIT(ROLE_WORKER + 1) - 1)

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

/*
 * The directory of processes has each from before its start until the postmaster
 * has freed its slot.  Hold shared_lock() for these four, exclusively but for
 * the first, which counts all databases' for InvalidOid.
 */
extern int shared_count_processes(Oid database, uint32 role_bits);
extern bool shared_expect_process(ProcessRole role, Oid database);
extern void shared_unexpect_process(ProcessRole role, Oid database);
extern void shared_forget_ended_processes(void);

/* Enter the calling background worker in the directory, until it exits. */
extern void shared_register_process(ProcessRole role, Oid database);

/* Wake the current database's process, or the launcher. */
extern void shared_wake(ProcessRole role);
extern void shared_wake_other_schedulers(Oid database);
extern bool shared_process_is_running(ProcessRole role, Oid database);

/* For a moment after a process could not be started, idle workers exit. */
extern void shared_note_scarcity(void);
extern bool shared_workers_are_scarce(void);

/* Ask every process of a database to exit.  Returns how many there were. */
extern int shared_terminate_processes(Oid database);

/* Once this transaction has ended, wake the launcher or the scheduler, which is started if need be. */
extern void shared_wake_after_transaction(ProcessRole role);

/* When the launcher last reloaded the configuration, or 0. */
extern void shared_note_reload(TimestampTz time);
extern TimestampTz shared_reload_time(void);

/* Moves whenever any database starts or stops tracking a table. */
extern uint64 shared_tracking_version(void);
extern void shared_advance_tracking_version(void);

/*
 * Capture stamps each table whose changes it has logged with a rising number.
 * Tables may share a stamp, so one can seem changed but never seem unchanged.
 */
extern void shared_stamp_change(Oid relid);
extern uint64 shared_change_stamp(Oid relid);
extern uint64 shared_latest_stamp(void);

#endif
