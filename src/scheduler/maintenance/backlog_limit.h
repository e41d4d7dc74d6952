/*
 * backlog_limit.h
 *	  Keep a dynamic table that is not refreshed from holding the change log for ever.
 */
#ifndef DT_SCHEDULER_MAINTENANCE_BACKLOG_LIMIT_H
#define DT_SCHEDULER_MAINTENANCE_BACKLOG_LIMIT_H

#include "scheduler/schedule.h"

/*
 * For each pass of the scheduler, outside a transaction: check tables for a few milliseconds.
 * Returns when to call again.
 */
extern TimestampTz backlog_limit_work(const Schedule *schedule);

#endif
