/*
 * turns.h
 *	  Let databases take turns where there are too few worker slots for all.
 */
#ifndef DT_SCHEDULER_TURNS_H
#define DT_SCHEDULER_TURNS_H

#include "util/shared.h"

/*
 * For the launcher.  Take the turn from each database that is not "eligible",
 * and give one to as many others as there is room for.  Returns the databases
 * that have a turn, and lowers "next" to when another falls due.
 */
extern List *turns_assign(List *eligible, TimestampTz *next);

/* For the launcher: every database needs a turn now. */
extern void turns_make_all_due(void);

/* How a scheduler's database stands at the start of a pass. */
typedef struct Turn
{
	bool is_held;
	TimestampTz began;
	TurnDemand demand; /* of other databases */
	bool capture_is_awaited;
	uint64 requests;
} Turn;

/* For a scheduler that starts.  Returns whether it follows one that ended its turn. */
extern bool turn_take_over(void);

/* Call at the start of each pass.  What was requested by then is visible afterwards. */
extern Turn turn_look(void);

/* Is this the first pass of a turn for which the database had to wait? */
extern bool turn_follows_pause(void);

/* When the present turn began, if the database had to wait for it, and otherwise 0. */
extern TimestampTz turn_resumed_at(void);

/* This scheduler's copy, which the next one gets. */
extern SchedulerNotes *turn_notes(void);

/* Let another database have the turn.  This one needs the next at "due". */
extern void turn_end(const Turn *turn, TimestampTz due);

/*
 * If these return true, the scheduler must exit.  The first fails if the database
 * has a turn again.  The second says that it needs no other, and fails if there
 * has been a request since "turn" was read.
 */
extern bool turn_try_exit(void);
extern bool turn_try_withdraw(const Turn *turn);

#endif
