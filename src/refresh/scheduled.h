/*
 * scheduled.h
 *	  Refresh a pipeline in a background worker, which can commit as it goes.
 */
#ifndef DT_REFRESH_SCHEDULED_H
#define DT_REFRESH_SCHEDULED_H

#include "datatype/timestamp.h"

typedef enum ScheduledOutcome
{
	SCHEDULED_DONE,
	SCHEDULED_FAILED,	  /* some table's failure has been recorded */
	SCHEDULED_UNRECORDED, /* a failure could not be recorded, as on a full disk */
	SCHEDULED_POSTPONED	  /* a lock was busy or the table has changed; try again soon */
} ScheduledOutcome;

typedef struct ScheduledResult
{
	ScheduledOutcome outcome;
	TimestampTz instant; /* the timestamp of the instant that the pipeline was brought to */
	bool more_follows;	 /* the log already has changes from after the instant */
	bool was_ordinary;	 /* the target's Refresh.was_ordinary */
} ScheduledResult;

/* How the worker learns of the progress of its refresh. */
typedef struct ScheduledObserver
{
	/* The first stage is committed at this instant, and its tables are free for other refreshes. */
	void (*released)(TimestampTz instant);

	/* The refresh of this table begins.  InvalidOid means that no table is being refreshed. */
	void (*reached)(Oid relid);
} ScheduledObserver;

/*
 * Refresh the target and its ancestors, and commit.  Call it in a transaction from
 * transaction_begin(); it also returns in one.  The consumer locks are held at session level, for
 * the caller to release.  A table's own failure is recorded, and an error that ends the whole
 * refresh is raised.
 */
extern ScheduledResult scheduled_refresh(Oid target, TimestampTz due, const ScheduledObserver *observer);

/*
 * Record an error that ended a whole scheduled refresh.  If it "counts" and the target's refresh
 * lock is free, it is also a failure of the target, which delays the next refresh and may suspend
 * the table.
 */
extern void scheduled_record_abort(Oid target, TimestampTz started, const ErrorData *error, bool counts);

#endif
