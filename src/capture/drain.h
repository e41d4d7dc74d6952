/*
 * drain.h
 *	  Let capture finish the log before the server stops or the database is copied.
 *
 * The first three functions are for the capture worker, and the next two for a session.
 */
#ifndef DT_CAPTURE_DRAIN_H
#define DT_CAPTURE_DRAIN_H

/* From now on, a SIGTERM that comes for one of those reasons asks for a drain, and does not end the process. */
extern void drain_enable(void);

extern bool drain_is_requested(void);

/*
 * Wait a few seconds for the other processes that could write in this database to exit.
 * Returns whether they have.
 */
extern bool drain_await_sessions(void);

/* Have a database's capture started if it has a slot, as when it is between turns.  Waits a few seconds for that. */
extern void drain_prepare(Oid database);

/* Say whether the next SIGTERM of a database's capture worker is to ask for a drain. */
extern void drain_request(Oid database, bool is_wanted);

/* The launcher's exit callback.  No worker can start during a shutdown, so this warns of databases whose capture is paused. */
extern void drain_warn_of_paused(int code, Datum argument);

#endif
