/*
 * maintenance.h
 *	  The scheduler's housekeeping: trim the log and history, and sweep up.
 */
#ifndef DT_SCHEDULER_MAINTENANCE_MAINTENANCE_H
#define DT_SCHEDULER_MAINTENANCE_MAINTENANCE_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#include "scheduler/transaction.h"

/* A round over some relations, done a few at a time. */
typedef struct Sweep
{
	List *pending; /* OIDs */
	TimestampTz last_start;
	bool left_work;
	XLogRecPtr wal_end; /* at the last start */
} Sweep;

typedef struct Maintenance
{
	Sweep sources;
	Sweep tables;
	Sweep records;
	TimestampTz usage_tidied_at;
	Sweep streams;
	TimestampTz streams_due;
	Sweep models;
	TimestampTz oldest_answer; /* of the spare ones */
} Maintenance;

extern void maintenance_begin(Maintenance *janitor);

/* Work for a moment.  Returns when to call again. */
extern TimestampTz maintenance_work(Maintenance *janitor);

/* Is no sweep half done? */
extern bool maintenance_is_idle(const Maintenance *janitor);

/*
 * For a database with nothing to maintain.  Returns true if nothing is left to
 * clean up before "due", and no open transaction may yet bring work.
 */
extern bool maintenance_finish(Maintenance *janitor, TimestampTz *due);

#define maintenance_try scheduler_try_transaction

#endif
