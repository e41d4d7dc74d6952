/*
 * process_directory.h
 *	  The list of the extension's background processes, by which they are counted and woken.
 *
 * The directory lies in shared memory.  A process has an entry for as long as it takes up one
 * of PostgreSQL's background worker slots: from just before it is started until the postmaster
 * has freed the slot.  That is what lets worker_budget.c count those slots.
 */
#ifndef DT_UTIL_PROCESS_DIRECTORY_H
#define DT_UTIL_PROCESS_DIRECTORY_H

/* The kinds of background process.  These have nothing to do with PostgreSQL's roles. */
typedef enum ProcessRole
{
	ROLE_LAUNCHER,	  /* one for the server: starts the schedulers */
	ROLE_SCHEDULER,	  /* one for each database: starts the processes below */
	ROLE_CAPTURE,	  /* one for each database: decodes the WAL into the change log */
	ROLE_TASK_WORKER, /* connects as one user, and runs that user's tasks */
	ROLE_WORKER		  /* runs refreshes, and delivers webhooks */
} ProcessRole;

/* Sets of roles. */
#define ROLE_BIT(role) (1U << (role))
#define ALL_ROLES (ROLE_BIT(ROLE_WORKER + 1) - 1)

/* Called by shared_request_memory() and shared_attach_memory(). */
extern void process_directory_request_memory(void);
extern void process_directory_attach_memory(void);

/*
 * Count the entries, in any state, that have one of these roles: in one database, or in all
 * for InvalidOid.  The caller holds shared_lock().
 */
extern int process_directory_count(Oid database, uint32 role_bits);

/*
 * Add an entry for a process that is about to be started.  Returns false if there are
 * max_worker_processes entries already.  The caller holds shared_lock() exclusively, as for
 * the next two functions.
 */
extern bool process_directory_expect(ProcessRole role, Oid database);

/* Undo one process_directory_expect(). */
extern void process_directory_unexpect(ProcessRole role, Oid database);

/* Remove the entries of processes whose slots the postmaster has freed, or that never started. */
extern void process_directory_forget_ended(void);

/* The functions from here on take shared_lock() themselves. */

/* Enter the calling background process as running, until it exits. */
extern void process_directory_register(ProcessRole role, Oid database);

/* Set the latch of the launcher, or of each of the current database's processes that has the role. */
extern void process_directory_wake(ProcessRole role);

/* Set the latches of the schedulers of all databases but one. */
extern void process_directory_wake_other_schedulers(Oid database);

extern bool process_directory_is_running(ProcessRole role, Oid database);

/* Send SIGTERM to each running process of a database, without waiting.  Returns how many there were. */
extern int process_directory_terminate(Oid database);

#endif
