/*
 * timetable.h
 *	  A task's schedule: an interval, or a cron expression.
 */
#ifndef DT_TASK_TIMETABLE_H
#define DT_TASK_TIMETABLE_H

#include "task/cron.h"

typedef struct Timetable
{
	int64 interval; /* microseconds; 0 for cron */
	Cron cron;
} Timetable;

extern Timetable timetable_parse(const char *schedule);

/* The same, but refuses one that would not fire after the given time. */
extern Timetable timetable_vet(const char *schedule, TimestampTz after);

/* The first tick after a time, or DT_NOEND.  An interval counts from "origin". */
extern TimestampTz timetable_next(const Timetable *timetable, TimestampTz origin, TimestampTz after);

#endif
