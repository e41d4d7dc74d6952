/*
 * cron.h
 *	  Cron expressions with a time zone.  Nothing here reads a clock.
 */
#ifndef DT_TASK_CRON_H
#define DT_TASK_CRON_H

#include "datatype/timestamp.h"
#include "pgtime.h"

typedef enum CronField
{
	CRON_MINUTE,
	CRON_HOUR,
	CRON_DAY,
	CRON_MONTH,
	CRON_WEEKDAY,
	CRON_FIELDS
} CronField;

typedef struct Cron
{
	uint64 values[CRON_FIELDS]; /* a bit for each that matches */
	bool last_day;				/* "L" */
	uint8 last_weekdays;		/* "5L" */
	bool either_day;			/* both day fields are given, and one will do */
	bool fixed_time;			/* neither minute nor hour begins with "*" */
	pg_tz *zone;
} Cron;

/* Five fields and a zone.  An error names the part at fault. */
extern Cron cron_parse(const char *text);

/* The first time after the given one; DT_NOEND if there is none. */
extern TimestampTz cron_next(const Cron *cron, TimestampTz after);

#endif
